#!/usr/bin/env bash
# truth: The Java API has a pool of 4 permits for stock lookups, which go through a Go TCP proxy to two Python shards. Shard b takes 1.5 s per lookup (shard a 3 ms), so its calls take up the pool and all requests queue for a permit.
# state: trouble
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >shard.py <<'EOF'
import socketserver, sys, time
def read_from_cold_storage():
    time.sleep(float(sys.argv[3]))
class Lookup(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            read_from_cold_storage(); self.wfile.write(b'17\n')
socketserver.ThreadingTCPServer(('127.0.0.1', int(sys.argv[2])), Lookup).serve_forever()
EOF
cat >proxy.go <<'EOF'
package main
import ("io"; "net")
func relay(c net.Conn, addr string) {
	defer c.Close()
	b, err := net.Dial("tcp", addr)
	if err != nil { return }
	go func() { io.Copy(b, c); b.Close() }()
	io.Copy(c, b)
}
func main() {
	shards := []string{"127.0.0.1:7001", "127.0.0.1:7002"}
	l, err := net.Listen("tcp", "127.0.0.1:7000")
	if err != nil { panic(err) }
	for i := 0; ; i++ { if c, err := l.Accept(); err == nil { go relay(c, shards[i%2]) } }
}
EOF
cat >Api.java <<'EOF'
import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.util.concurrent.*;
public class Api {
  static final Semaphore stockPool = new Semaphore(4, true);
  static String lookupStock() throws IOException {
    stockPool.acquireUninterruptibly();
    try (Socket s = new Socket("127.0.0.1", 7000)) {
      s.getOutputStream().write("STOCK 42\n".getBytes());
      return new BufferedReader(new InputStreamReader(s.getInputStream())).readLine();
    } finally { stockPool.release(); }
  }
  public static void main(String[] a) throws Exception {
    HttpServer s = HttpServer.create(new InetSocketAddress("127.0.0.1", 8000), 64);
    s.createContext("/stock", x -> { byte[] b = lookupStock().getBytes(); x.sendResponseHeaders(200, b.length); x.getResponseBody().write(b); x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(20));
    s.start();
  }
}
EOF
/usr/bin/python3 shard.py a 7001 0.003 &
/usr/bin/python3 shard.py b 7002 1.5 & CAUSE=$!
java -Xmx96m Api.java & FRONT=$!
go build -o stockproxy proxy.go
./stockproxy &
port 7000; port 7001; port 7002; port 8000
users 12 .1 http://127.0.0.1:8000/stock
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
