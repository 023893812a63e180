#!/usr/bin/env bash
# truth: The app's SELECTs queue behind an ALTER TABLE, which waits for the table lock of a pg_dump. The dump cannot finish because it is piped through gzip to an uploader that has stopped reading and sleeps between retries of a refused connection.
# state: hung
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
B=$PGBIN; NOBODY="setpriv --reuid=nobody --regid=nogroup --clear-groups"
export PGHOST=127.0.0.1 PGPORT=5432 PGUSER=app PGDATABASE=postgres
mkdir pg; chown nobody pg
$NOBODY "$B"/initdb -D pg/data -U app -A trust -N --locale=C
$NOBODY "$B"/postgres -D pg/data -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=16MB -c fsync=off -c dynamic_shared_memory_type=mmap &
for _ in $(seq 100); do "$B"/pg_isready -q && break; sleep .1; done
"$B"/psql -c "create table orders as select g id, md5(g::text)||md5((-g)::text) note from generate_series(1,300000) g; alter table orders add primary key(id); create table metrics(at timestamptz)"
cat >orders.py <<'EOF'
import flask, psycopg2, contextlib
app = flask.Flask(__name__)
def find_order(n):
    with contextlib.closing(psycopg2.connect('')) as db:
        cur = db.cursor(); cur.execute('select note from orders where id=%s', (n,))
        return cur.fetchone()[0]
@app.route('/order/<int:n>')
def show_order(n):
    return find_order(n)
EOF
cat >upload_backup.py <<'EOF'
import socket, sys, time
def upload_part(part):
    while True:
        try:
            with socket.create_connection(('127.0.0.1', 9000)) as s:
                return s.sendall(part)
        except OSError as e:
            print('object store:', e, 'retrying', file=sys.stderr)
            time.sleep(4)
while part := sys.stdin.buffer.read(1 << 18):
    upload_part(part)
EOF
cat >heartbeat.py <<'EOF'
import psycopg2, time
db = psycopg2.connect(''); db.autocommit = True
while True:
    db.cursor().execute('insert into metrics values (now())'); time.sleep(.5)
EOF
/usr/bin/python3 heartbeat.py &
gunicorn -b 127.0.0.1:8000 -w 4 -t 300 orders:app & FRONT=$!
port 8000
users 7 .4 http://127.0.0.1:8000/order/42
"$B"/pg_dump | gzip -1 | /usr/bin/python3 upload_backup.py & CAUSE=$!
sleep 2.5
"$B"/psql -c 'alter table orders add column coupon text' &
sleep 3
echo "READY $FRONT $CAUSE" >&3
wait
