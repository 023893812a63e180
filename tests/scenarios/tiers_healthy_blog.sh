#!/usr/bin/env bash
# truth: nginx, gunicorn, PostgreSQL and Redis serve a few requests a second in milliseconds. A queue worker idles in BLPOP and a listener idles on LISTEN, as they should.
# state: healthy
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
"$B"/psql -c "create table posts as select g id, md5(g::text) body, 0 views from generate_series(1,1000) g; alter table posts add primary key(id)"
redis-server --bind 127.0.0.1 --port 6379 --save '' &
port 6379
cat >blog.py <<'EOF'
import flask, psycopg2, random, socket, threading
app = flask.Flask(__name__)
local = threading.local()
def load_post(n):
    if not hasattr(local, 'db'):
        local.db = psycopg2.connect('')
    with local.db, local.db.cursor() as cur:
        cur.execute('update posts set views=views+1 where id=%s returning body', (n,))
        return cur.fetchone()[0]
def enqueue_view(n):
    with socket.create_connection(('127.0.0.1', 6379)) as s:
        s.sendall(b'RPUSH views %d\r\n' % n); s.recv(32)
@app.route('/post')
def show_post():
    n = random.randint(1, 1000)
    enqueue_view(n)
    return load_post(n)
EOF
cat >view_worker.rb <<'EOF'
require 'socket'
s = TCPSocket.new('127.0.0.1', 6379)
loop { s.write("BLPOP views 0\r\n"); id = 5.times.map { s.gets }.last; File.write('views.log', id, mode: 'a') }
EOF
cat >invalidator.py <<'EOF'
import psycopg2, select
db = psycopg2.connect(''); db.autocommit = True
db.cursor().execute('listen post_changed')
while True:
    select.select([db], [], []); db.poll()
EOF
ruby view_worker.rb &
/usr/bin/python3 invalidator.py &
gunicorn -b 127.0.0.1:8000 -w 2 --threads 3 blog:app &
port 8000
UPSTREAMS='upstream app { server 127.0.0.1:8000; keepalive 4; }'
LOCATIONS='location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }'
cat >nginx.conf <<EOF
daemon off; worker_processes 2; pid nginx.pid; error_log nginx.err;
events {}
http {
  access_log off; proxy_read_timeout 300; uwsgi_read_timeout 300;
  client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;
  $UPSTREAMS
  server { listen 127.0.0.1:8080; $LOCATIONS }
}
EOF
nginx -p "$PWD" -e nginx.err -c nginx.conf & FRONT=$!
port 8080
users 3 .35 http://127.0.0.1:8080/post
sleep 3
echo "READY $FRONT none" >&3
wait
