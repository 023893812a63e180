#!/bin/bash
# truth: An order API's listOrders keeps its rows open while customerName runs a second query on the same database/sql pool of 4. Four requests each hold one connection and wait for another, so every request hangs for good; the database is idle.
# state: hung
# names: customerName listOrders
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
export GOCACHE=$PWD/cache CGO_ENABLED=0
cat > db.py <<'E'
import socketserver, time
class Session(socketserver.StreamRequestHandler):
    def handle(self):
        for query in self.rfile:
            time.sleep(0.02)
            self.wfile.write(b"c1,c2,c3\n" if b"orders" in query else b"Ada\n")
socketserver.ThreadingTCPServer(("127.0.0.1", 5433), Session).serve_forever()
E
cat > driver.go <<'E'
package main

import (
	"bufio"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

type lineDriver struct{}
type lineConn struct {
	net.Conn
	in *bufio.Reader
}
type lineRows struct{ values []string }

func init() { sql.Register("linedb", lineDriver{}) }

func (lineDriver) Open(addr string) (driver.Conn, error) {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &lineConn{c, bufio.NewReader(c)}, nil
}
func (c *lineConn) Prepare(string) (driver.Stmt, error) { return nil, errors.New("unsupported") }
func (c *lineConn) Begin() (driver.Tx, error)           { return nil, errors.New("unsupported") }
func (c *lineConn) Query(q string, args []driver.Value) (driver.Rows, error) {
	fmt.Fprintln(c, q, args)
	line, err := c.in.ReadString('\n')
	if err != nil {
		return nil, err
	}
	return &lineRows{strings.Split(strings.TrimSpace(line), ",")}, nil
}
func (r *lineRows) Columns() []string { return []string{"value"} }
func (r *lineRows) Close() error      { return nil }
func (r *lineRows) Next(dest []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	dest[0], r.values = r.values[0], r.values[1:]
	return nil
}
E
cat > main.go <<'E'
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net/http"
)

type OrderAPI struct{ db *sql.DB }

func (a *OrderAPI) customerName(id string) (name string, err error) {
	err = a.db.QueryRow("select name from customers where id = ?", id).Scan(&name)
	return
}

func (a *OrderAPI) listOrders(w http.ResponseWriter, r *http.Request) {
	rows, err := a.db.Query("select customer_id from orders")
	if err != nil {
		http.Error(w, err.Error(), 500)
		return
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		if err := rows.Scan(&id); err != nil {
			return
		}
		name, err := a.customerName(id)
		if err != nil {
			return
		}
		fmt.Fprintln(w, id, name)
	}
}

func main() {
	db, err := sql.Open("linedb", "127.0.0.1:5433")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(4)
	api := &OrderAPI{db}
	http.HandleFunc("/orders", api.listOrders)
	http.HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%+v\n", db.Stats()) })
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", nil))
}
E
/usr/bin/python3 db.py &
go build -o orderapi main.go driver.go
./orderapi & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
for _ in $(seq 20); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/orders && break; sleep 0.2; done
wrk -t1 -c24 -d10m http://127.0.0.1:8080/orders >/dev/null &
sleep 3
kill -0 "$pid"
echo "READY $pid"
wait
