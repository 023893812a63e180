#!/usr/bin/env bash
# truth: A Java storefront calls a Python auth service, whose threads queue on the logging lock because its stdout pipe is full: the Perl log shipper that reads it is rate-limited to 16 KB/s. The Ruby catalog backend is fine.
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
cat >auth.py <<'E'
import http.server as h, logging, sys
logging.basicConfig(stream=sys.stdout, level=logging.DEBUG)
def verify_token(): logging.debug('token claims %s', 'c' * 2000); return b'ok'
class Auth(h.BaseHTTPRequestHandler):
    def do_GET(s): b = verify_token(); s.send_response(200); s.send_header('Content-Length', '2'); s.end_headers(); s.wfile.write(b)
    def log_message(*a): pass
h.ThreadingHTTPServer.request_queue_size = 64
h.ThreadingHTTPServer(('127.0.0.1', 9001), Auth).serve_forever()
E
cat >shipper.pl <<'E'
open my $out, '>>', 'shipped.log';
sub throttle { select undef, undef, undef, $_[0] / 16384 }
while (my $n = sysread STDIN, my $b, 4096) { syswrite $out, $b; throttle($n) }
E
cat >catalog.rb <<'E'
require 'socket'
s = TCPServer.new('127.0.0.1', 9002)
loop { Thread.new(s.accept) { |c| nil while (l = c.gets) && l != "\r\n"; c.write "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok"; c.close } }
E
cat >Store.java <<'E'
import com.sun.net.httpserver.*; import java.net.*; import java.io.*; import java.util.concurrent.*;
public class Store {
  static byte[] get(int p) throws IOException { try (var i = new URL("http://127.0.0.1:" + p + "/").openStream()) { return i.readAllBytes(); } }
  static void authenticate() throws IOException { get(9001); }
  static byte[] listProducts() throws IOException { return get(9002); }
  public static void main(String[] a) throws Exception {
    var s = HttpServer.create(new InetSocketAddress("127.0.0.1", 8080), 64);
    s.createContext("/", x -> { authenticate(); var b = listProducts(); x.sendResponseHeaders(200, b.length); x.getResponseBody().write(b); x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(8)); s.start();
  }
}
E
/usr/bin/python3 auth.py | perl shipper.pl & CAUSE=$!
ruby catalog.rb &
java -Xmx96m Store.java & FRONT=$!
port 9001; port 9002; port 8080; users 12 .1 http://127.0.0.1:8080/
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
