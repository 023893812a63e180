#!/usr/bin/env bash
# truth: A Go gateway's /reserve requests never return: in the Java inventory service a request thread and the reconcile job have deadlocked on a monitor and a ReentrantLock. Asset requests through the same gateway to another backend still flow.
# state: trouble
# names: -
exec 3>&1 >scenario.log 2>&1 </dev/null
D=$PWD; export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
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
cat >gateway.go <<'E'
package main
import ("net/http"; "net/http/httputil"; "net/url")
func route(path, to string) { u, _ := url.Parse(to); http.Handle(path, httputil.NewSingleHostReverseProxy(u)) }
func main() { route("/", "http://127.0.0.1:9001"); route("/assets/", "http://127.0.0.1:9002"); panic(http.ListenAndServe("127.0.0.1:8080", nil)) }
E
GOCACHE=$D/gocache GOPATH=$D/gopath CGO_ENABLED=${CGO_ENABLED:-1} go build -o gateway gateway.go || exit 1
mkdir -p www/assets; echo 'body{}' >www/assets/a.css
/usr/bin/python3 -m http.server -b 127.0.0.1 -d www 9002 2>/dev/null &
./gateway & FRONT=$!
cat >Inventory.java <<'E'
import com.sun.net.httpserver.*; import java.net.*; import java.util.concurrent.*; import java.util.concurrent.locks.*;
public class Inventory {
  static final Object stock = new Object(); static final ReentrantLock ledger = new ReentrantLock(); static int n;
  static void audit(int ms) { try { Thread.sleep(ms); } catch (InterruptedException e) {} }
  static void reserveItem() { synchronized (stock) { audit(5); ledger.lock(); try { n++; } finally { ledger.unlock(); } } }
  static void reconcile() { ledger.lock(); try { audit(500); synchronized (stock) { n = 0; } } finally { ledger.unlock(); } }
  public static void main(String[] a) throws Exception {
    var s = HttpServer.create(new InetSocketAddress("127.0.0.1", 9001), 64);
    s.createContext("/", x -> { reserveItem(); x.sendResponseHeaders(200, -1); x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(6)); s.start();
    Executors.newScheduledThreadPool(1).scheduleWithFixedDelay(Inventory::reconcile, 1000, 500, TimeUnit.MILLISECONDS);
  }
}
E
java -Xmx96m Inventory.java & CAUSE=$!
port 9001; port 9002; port 8080
users 10 .2 http://127.0.0.1:8080/reserve; users 2 .5 http://127.0.0.1:8080/assets/a.css
sleep 3.5
echo "READY $FRONT $CAUSE" >&3
wait
