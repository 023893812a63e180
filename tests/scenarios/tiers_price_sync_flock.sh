#!/usr/bin/env bash
# truth: The Ruby storefront takes a shared flock on the price file for each request. A Perl sync job holds it exclusively while it fetches from a supplier gateway (Python), which takes 2.5 s per reply; the trouble begins in that slow gateway.
# state: trouble
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >supplier_gateway.py <<'EOF'
import http.server, time
def wait_for_quota():
    time.sleep(2.5)
class Feed(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        wait_for_quota()
        self.send_response(200); self.end_headers(); self.wfile.write(b'widget 9.99\n')
http.server.ThreadingHTTPServer(('127.0.0.1', 9300), Feed).serve_forever()
EOF
cat >sync_prices.pl <<'EOF'
use Fcntl ':flock'; use IO::Socket::INET;
sub fetch_feed { my $s = IO::Socket::INET->new('127.0.0.1:9300') or die $!; print $s "GET /feed HTTP/1.0\r\n\r\n"; (<$s>)[-1] }
sub refresh_prices { open my $f, '+<', 'prices.txt' or die $!; flock $f, LOCK_EX; print $f fetch_feed(); close $f }
while (1) { refresh_prices(); select undef, undef, undef, 0.2 }
EOF
cat >storefront.rb <<'EOF'
require 'socket'
def read_prices
  File.open('prices.txt') { |f| f.flock(File::LOCK_SH); f.read }
end
def serve(c)
  path = c.gets.to_s.split[1]
  nil while (l = c.gets) && l != "\r\n"
  c.write("HTTP/1.0 200 OK\r\n\r\n" + (path == '/health' ? 'ok' : read_prices))
ensure
  c.close
end
srv = TCPServer.new('127.0.0.1', 8000)
6.times.map { fork { loop { serve(srv.accept) } } }
Process.waitall
EOF
echo 'widget 9.99' >prices.txt
/usr/bin/python3 supplier_gateway.py &
CAUSE=$!
ruby storefront.rb & FRONT=$!
port 9300; port 8000
flock backup.lock sleep 600 &
perl sync_prices.pl &
users 5 .25 http://127.0.0.1:8000/product
users 1 1 http://127.0.0.1:8000/health
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
