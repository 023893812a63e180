#!/usr/bin/env bash
# truth: Each page of the uwsgi app reads its session from Redis, whose one thread is kept on the CPU by KEYS scans of 400,000 keys, so lookups queue behind the scans. The time goes in redis-server; the scans come from a Perl cache purger.
# state: trouble
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
redis-server --bind 127.0.0.1 --port 6379 --save '' --enable-debug-command yes & CAUSE=$!
port 6379
perl -MIO::Socket::INET -e '$s=IO::Socket::INET->new("127.0.0.1:6379"); print $s "DEBUG POPULATE 400000 session\r\n"; print scalar <$s>'
cat >portal.py <<'EOF'
import flask, random, socket
app = flask.Flask(__name__)
conn = None
def redis_get(key):
    global conn
    conn = conn or socket.create_connection(('127.0.0.1', 6379)).makefile('rwb')
    conn.write(b'GET %s\r\n' % key.encode()); conn.flush()
    return conn.readline() if conn.readline() != b'$-1\r\n' else None
def load_session():
    return [redis_get('session:%d' % random.randrange(400000)) for _ in range(4)]
@app.route('/home')
def home_page():
    return {'fields': len(load_session())}
EOF
cat >purge_cache.pl <<'EOF'
use IO::Socket::INET;
my $s = IO::Socket::INET->new('127.0.0.1:6379') or die $!;
sub purge_tenant { print $s "KEYS *:tenant$_[0]:*\r\n"; scalar <$s> }
for (my $t = 0; ; $t++) { purge_tenant($t); select undef, undef, undef, 0.005 }
EOF
cat >mailer.rb <<'EOF'
require 'socket'
s = TCPSocket.new('127.0.0.1', 6379)
loop { s.write("BLPOP mail 5\r\n"); s.gets }
EOF
ruby mailer.rb &
uwsgi --plugin python3 --master --processes 3 --socket 127.0.0.1:3031 --wsgi-file portal.py --callable app --disable-logging &
port 3031
LOCATIONS='location / { include uwsgi_params; uwsgi_pass 127.0.0.1:3031; }'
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
users 6 .3 http://127.0.0.1:8080/home
sleep 2; perl purge_cache.pl &
sleep 3
echo "READY $FRONT $CAUSE" >&3
wait
