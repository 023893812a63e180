#!/usr/bin/env bash
# truth: Checkout keeps its HikariCP connection while it calls a payment gateway that takes 400 ms. The pool of 3 is exhausted, and 13 of the 16 order threads wait for a connection.
# state: trouble
# names: reserveStock authorizePayment placeOrder
cat > backend.py <<'E'
import sys, time, http.server as h
class H(h.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(sys.argv[2]))
        self.send_response(200); self.send_header("Content-Length", "2"); self.end_headers()
        self.wfile.write(b"ok")
    def log_message(self, *a): pass
h.ThreadingHTTPServer.request_queue_size = 128
h.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), H).serve_forever()
E
await_port() { for _ in $(seq 200); do ss -Hltn "sport = :$1" | grep -q . && return; sleep 0.04; done; echo "port $1 never opened" >&2; exit 1; }
/usr/bin/python3 backend.py 9000 0.4 &
cat > Checkout.java <<'E'
import com.zaxxer.hikari.*; import java.sql.*; import java.net.URL; import java.nio.file.*;
public class Checkout implements Runnable {
  static HikariDataSource ds;
  static Connection reserveStock(long id) throws Exception {
    Connection c = ds.getConnection();
    c.setAutoCommit(false);
    try (PreparedStatement s = c.prepareStatement("insert into orders values(?)")) { s.setLong(1, id); s.execute(); }
    return c;
  }
  static void authorizePayment() throws Exception {
    try (var in = new URL("http://127.0.0.1:9000/authorize").openStream()) { in.readAllBytes(); }
  }
  static void placeOrder(long id) throws Exception {
    try (Connection c = reserveStock(id)) { authorizePayment(); c.commit(); }
  }
  public void run() { for (long i = 0;; i++) try { placeOrder(i); Thread.sleep(5); } catch (Exception e) { e.printStackTrace(); } }
  public static void main(String[] a) throws Exception {
    ds = new HikariDataSource(); ds.setJdbcUrl("jdbc:h2:mem:shop"); ds.setMaximumPoolSize(3);
    try (Connection c = ds.getConnection()) { c.createStatement().execute("create table orders(id bigint)"); }
    for (int i = 0; i < 16; i++) new Thread(new Checkout(), "order-" + i).start();
    Files.createFile(Path.of("started"));
  }
}
E
J=/usr/share/java; CP=.:$J/HikariCP.jar:$J/h2.jar:$J/slf4j-api.jar:$J/slf4j-nop.jar
javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -proc:none -cp $CP Checkout.java || exit 1
await_port 9000
java -cp $CP Checkout & P=$!
for _ in $(seq 160); do [ -e started ] && break; sleep 0.05; done; sleep 0.4
echo "READY $P"
wait
