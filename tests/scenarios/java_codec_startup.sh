#!/usr/bin/env bash
# truth: Class initialisation deadlock: Codec's static initialiser needs its subclass JsonCodec, which another thread is initialising and which needs Codec. All 6 workers are stuck while the main thread keeps queueing requests.
# state: hung
# names: decodeRequest encodeEvent
cat > Gateway.java <<'EOF'
import java.util.concurrent.*;
public class Gateway {
  static void readSettings() { try { Thread.sleep(200); } catch (InterruptedException e) {} }
  static class Codec { static final Codec DEFAULT; static { readSettings(); DEFAULT = new JsonCodec(); } int size(String s) { return s.length(); } }
  static class JsonCodec extends Codec { static final String TYPE = System.getProperty("type", "json"); }
  static void decodeRequest() { System.out.println("ok " + Codec.DEFAULT.size("{}")); }
  static void encodeEvent() { System.out.println("ok " + JsonCodec.TYPE); }
  public static void main(String[] a) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(6);
    for (;;) { pool.execute(Gateway::decodeRequest); Thread.sleep(70); pool.execute(Gateway::encodeEvent); Thread.sleep(70); }
  }
}
EOF
javac -J-XX:TieredStopAtLevel=1 Gateway.java || exit 1
java Gateway > progress.log & pid=$!
sleep 1.2
echo "READY $pid"
wait
