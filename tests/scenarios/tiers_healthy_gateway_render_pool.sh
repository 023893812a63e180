#!/usr/bin/env bash
# truth: A Go gateway fronts a Java page service, with a pool of Perl renderers on pipes and its log piped to gzip, and an asset server. Load is light and everything answers in milliseconds.
# state: healthy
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
cat >render.pl <<'E'
$| = 1; sub render_page { "<h1>" . uc($_[0]) . "</h1>\n" }
while (<STDIN>) { chomp; print render_page($_) }
E
cat >Pages.java <<'E'
import com.sun.net.httpserver.*; import java.net.*; import java.io.*; import java.util.concurrent.*;
public class Pages {
  static final BlockingQueue<Process> renderers = new LinkedBlockingQueue<>();
  static String render(String t) throws Exception { var p = renderers.take();
    try { var w = p.outputWriter(); w.write(t + "\n"); w.flush(); return p.inputReader().readLine(); } finally { renderers.add(p); } }
  public static void main(String[] a) throws Exception {
    for (int i = 0; i < 3; i++) renderers.add(new ProcessBuilder("perl", "render.pl").start());
    var s = HttpServer.create(new InetSocketAddress("127.0.0.1", 9001), 64);
    s.createContext("/", x -> { try { var b = render("welcome").getBytes(); x.sendResponseHeaders(200, b.length); x.getResponseBody().write(b); } catch (Exception e) { e.printStackTrace(); } x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(6)); s.start();
    Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> System.out.println("idle renderers " + renderers.size()), 1, 2, TimeUnit.SECONDS);
  }
}
E
java -Xmx96m -Dsun.net.httpserver.nodelay=true Pages.java | gzip >pages.log.gz &
port 9001; port 9002; port 8080; CAUSE=none
users 4 .4 http://127.0.0.1:8080/; users 2 .5 http://127.0.0.1:8080/assets/a.css
sleep 3
echo "READY $FRONT $CAUSE" >&3
wait
