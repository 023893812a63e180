#!/usr/bin/env bash
# truth: gunicorn's writes wait in SQLite's busy handler because an importer keeps a write transaction open while it calls a geocoder for each row. The Ruby geocoder has become slow (600 ms a call), which is where the trouble begins. A WAL reader is unaffected.
# state: trouble
# names: -
exec 3>&1 >scenario.log 2>&1 </dev/null
export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "no port $1"; exit 1; }
users() { # count, pause, url
  /usr/bin/python3 -c '
import sys,threading,time,random,urllib.request as u
o=u.build_opener(u.ProxyHandler({}))
def browse():
    while True:
        time.sleep(float(sys.argv[2])*random.uniform(.5,1.5))
        try: o.open(sys.argv[3],timeout=300).read()
        except Exception as e: print(sys.argv[3],e,flush=True); time.sleep(1)
for _ in range(int(sys.argv[1])): threading.Thread(target=browse).start()' "$@" &
}
cat >geocoder.rb <<'E'
require 'socket'
def locate(_) = (sleep 0.6; "52.1,4.3\n")
s = TCPServer.new('127.0.0.1', 9001)
loop { Thread.new(s.accept) { |c| while (l = c.gets) do c.write locate(l) end } }
E
cat >store.py <<'E'
import sqlite3
def connect(): return sqlite3.connect('crm.db', timeout=120, isolation_level=None)
E
cat >importer.py <<'E'
import socket, store, time
geo = socket.create_connection(('127.0.0.1', 9001)); db = store.connect()
def geocode(a): geo.sendall(a + b'\n'); return geo.recv(99)
def import_batch():
    db.execute('begin immediate')
    for _ in range(5): db.execute('insert into contacts values(?)', (geocode(b'1 Main St'),))
    db.execute('commit')
while True: import_batch(); time.sleep(.12)
E
cat >app.py <<'E'
import flask, store
app = flask.Flask(__name__)
@app.route('/')
def save_contact():
    db = store.connect(); db.execute('pragma synchronous=off'); db.execute("insert into contacts values('web')"); db.close(); return 'ok'
E
cat >dashboard.py <<'E'
import store, time
db = store.connect()
while True: db.execute('select count(*) from contacts').fetchall(); time.sleep(1)
E
/usr/bin/python3 -c "import store; store.connect().executescript('pragma journal_mode=wal; create table contacts(a)')"
ruby geocoder.rb & CAUSE=$!
gunicorn -w 3 -t 120 -b 127.0.0.1:8080 app:app & FRONT=$!
port 9001; port 8080
/usr/bin/python3 dashboard.py &
/usr/bin/python3 importer.py &
users 6 .3 http://127.0.0.1:8080/
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
