#!/bin/bash
# truth: Every payment writes an audit record through one log.Logger whose output is a pipe to a shipper child that takes only about 20 records a second. The pipe is full, so one goroutine waits in the write holding the logger's mutex and 31 queue behind it; requests take about 1.5 s.
# state: trouble
# names: recordAudit handlePayment
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
export GOCACHE=$PWD/cache CGO_ENABLED=0
cat > shipper.py <<'E'
import sys, time
def upload(record):
    time.sleep(0.05)  # the collector's quota
for record in sys.stdin.buffer:
    upload(record)
E
cat > main.go <<'E'
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
)

type Gateway struct {
	audit *log.Logger
	seq   atomic.Int64
}

func (g *Gateway) recordAudit(id int64, r *http.Request) {
	rec, _ := json.Marshal(map[string]any{"payment": id, "peer": r.RemoteAddr,
		"headers": r.Header, "basket": strings.Repeat("sku-1042 x1;", 150)})
	g.audit.Printf("%s", rec)
}

func (g *Gateway) handlePayment(w http.ResponseWriter, r *http.Request) {
	id := g.seq.Add(1)
	g.recordAudit(id, r)
	fmt.Fprintln(w, "accepted", id)
}

func main() {
	shipper := exec.Command("/usr/bin/python3", "shipper.py")
	sink, err := shipper.StdinPipe()
	if err != nil {
		log.Fatal(err)
	}
	if err := shipper.Start(); err != nil {
		log.Fatal(err)
	}
	g := &Gateway{audit: log.New(sink, "audit ", log.LstdFlags)}
	http.HandleFunc("/pay", g.handlePayment)
	http.HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, g.seq.Load()) })
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", nil))
}
E
go build -o gateway main.go
./gateway & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c32 -d10m http://127.0.0.1:8080/pay >/dev/null &
sleep 3
kill -0 "$pid"
echo "READY $pid"
wait
