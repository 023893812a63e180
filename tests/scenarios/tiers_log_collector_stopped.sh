#!/usr/bin/env bash
# truth: The gunicorn workers log to stdout, a pipe to a Perl shipper that forwards over TCP to a Ruby collector. The collector was stopped (SIGSTOP), the socket and the pipe filled, and every worker is blocked in logging.
# state: hung
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >collector.rb <<'EOF'
require 'socket'
def store_records(conn)
  File.open('/dev/null', 'a') { |f| conn.each_line { |l| f.write(l) } }
end
srv = TCPServer.new('127.0.0.1', 5140)
srv.setsockopt(:SOCKET, :RCVBUF, 32768)
loop { Thread.new(srv.accept) { |c| store_records(c) } }
EOF
cat >shipper.pl <<'EOF'
use IO::Socket::INET;
my $s = IO::Socket::INET->new('127.0.0.1:5140') or die $!;
$s->sockopt(SO_SNDBUF, 32768);
sub forward_line { print $s "web1 $_[0]" }
forward_line($_) while <STDIN>;
EOF
cat >shop.py <<'EOF'
import flask, json, logging, sys
logging.basicConfig(stream=sys.stdout, level=logging.INFO)
app = flask.Flask(__name__)
def audit_request(cart):
    logging.info('cart viewed %s', json.dumps(cart))
@app.route('/cart')
def show_cart():
    cart = [{'sku': 'A%05d' % i, 'qty': 1} for i in range(250)]
    audit_request(cart)
    return {'items': len(cart)}
EOF
mkdir static; echo ok >static/logo.txt
ruby collector.rb & CAUSE=$!
port 5140
gunicorn -b 127.0.0.1:8000 -w 2 --threads 3 -t 300 shop:app > >(exec perl shipper.pl) &
port 8000
LOCATIONS='location /static/ { root .; } location / { proxy_pass http://127.0.0.1:8000; }'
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
users 10 .3 http://127.0.0.1:8080/cart
users 1 .5 http://127.0.0.1:8080/static/logo.txt
sleep 2; kill -STOP $CAUSE; sleep 6
echo "READY $FRONT $CAUSE" >&3
wait
