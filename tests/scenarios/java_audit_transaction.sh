#!/usr/bin/env bash
# truth: Each of four order threads holds one of the four HikariCP connections and asks for a second for its audit row (the REQUIRES_NEW pattern). The pool is deadlocked until the 60 s connection timeout.
# state: hung
# names: writeAuditRow placeOrder
cat > Orders.java <<'J'
import com.zaxxer.hikari.*; import java.sql.*; import java.util.concurrent.*;
public class Orders {
  static HikariDataSource ds;
  static void writeAuditRow(int id) throws Exception {
    try (Connection c = ds.getConnection(); Statement s = c.createStatement()) { s.execute("select 2"); }
  }
  static void placeOrder(int id) throws Exception {
    try (Connection c = ds.getConnection(); Statement s = c.createStatement()) {
      s.execute("select 1"); Thread.sleep(250); writeAuditRow(id); System.out.println("done");
    }
  }
  public static void main(String[] a) throws Exception {
    HikariConfig c = new HikariConfig(); c.setJdbcUrl("jdbc:h2:mem:shop"); c.setMaximumPoolSize(4); c.setConnectionTimeout(60000);
    ds = new HikariDataSource(c);
    ExecutorService ex = Executors.newFixedThreadPool(8);
    for (int i = 0; i < 200; i++) { int id = i; ex.submit(() -> { placeOrder(id); return null; }); }
    new java.io.File("started").createNewFile();
  }
}
J
CP=.:/usr/share/java/HikariCP.jar:/usr/share/java/h2.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar
javac -J-XX:TieredStopAtLevel=1 -proc:none -cp $CP Orders.java || exit 1
java -cp $CP Orders >progress.log 2>app.err & P=$!
for _ in $(seq 100); do [ -e started ] && break; sleep 0.05; done; sleep 0.5
echo READY $P; wait
