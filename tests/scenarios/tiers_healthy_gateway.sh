#!/usr/bin/env bash
# truth: A Go gateway proxies a light load to a Java search service, which asks a Perl dictionary daemon over a Unix socket; the gateway's log is piped to gzip. Replies take milliseconds, and one client keeps an event stream open by design.
# state: healthy
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >gateway.go <<'EOF'
package main
import ("fmt"; "net/http"; "net/http/httputil"; "net/url"; "time")
func streamEvents(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil { fmt.Fprint(w, ": ping\n\n"); w.(http.Flusher).Flush(); time.Sleep(10 * time.Second) }
}
func main() {
	u, _ := url.Parse("http://127.0.0.1:9100")
	p := httputil.NewSingleHostReverseProxy(u)
	http.HandleFunc("/events", streamEvents)
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { p.ServeHTTP(w, r); fmt.Println(r.URL) })
	panic(http.ListenAndServe("127.0.0.1:8080", nil))
}
EOF
cat >dictd.pl <<'EOF'
use IO::Socket::UNIX;
my $l = IO::Socket::UNIX->new(Local => 'dict.sock', Listen => 32) or die $!;
sub stem_word { my $w = shift; $w =~ s/s$//; $w }
while (my $c = $l->accept) { print $c stem_word(scalar <$c>); close $c }
EOF
cat >Search.java <<'EOF'
import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.nio.*;
import java.nio.channels.*;
import java.util.concurrent.*;
public class Search {
  static int stemQuery(String q) throws IOException {
    try (SocketChannel c = SocketChannel.open(UnixDomainSocketAddress.of("dict.sock"))) {
      c.write(ByteBuffer.wrap((q + "\n").getBytes()));
      return c.read(ByteBuffer.allocate(64));
    }
  }
  public static void main(String[] a) throws Exception {
    System.setProperty("sun.net.httpserver.nodelay", "true");
    HttpServer s = HttpServer.create(new InetSocketAddress("127.0.0.1", 9100), 64);
    s.createContext("/search", x -> { byte[] b = ("hits " + stemQuery("shoes")).getBytes(); x.sendResponseHeaders(200, b.length); x.getResponseBody().write(b); x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(8));
    Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> System.err.println("index is fresh"), 2, 2, TimeUnit.SECONDS);
    s.start();
  }
}
EOF
perl dictd.pl &
java -Xmx96m Search.java &
go build -o gateway gateway.go
./gateway > >(exec gzip >access.log.gz) & FRONT=$!
port 9100; port 8080
curl -sN http://127.0.0.1:8080/events >/dev/null &
users 3 .3 http://127.0.0.1:8080/search
sleep 3
echo "READY $FRONT none" >&3
wait
