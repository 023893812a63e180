#!/usr/bin/env bash
# truth: A notifier handles 20 small jobs a second on an oversized pool of 24 threads. Main waits on a shutdown latch, one thread on a shutdown future and a dispatcher on its empty inbox; no job is delayed.
# state: healthy
# names: -
cat > Notifier.java <<'E'
import java.util.*; import java.util.concurrent.*;
public class Notifier {
  static final Map<Integer, Integer> sent = new HashMap<>();
  static final Semaphore inFlight = new Semaphore(10);
  static final BlockingQueue<Integer> inbox = new ArrayBlockingQueue<>(100);
  static final CompletableFuture<Void> stopping = new CompletableFuture<>();
  static synchronized void recordDelivery(int user) { sent.merge(user, 1, Integer::sum); }
  static void sendNotification(int user) { try { recordDelivery(user); } finally { inFlight.release(); } }
  static void dispatchLoop(ExecutorService pool) {
    try { for (;;) { int user = inbox.take(); inFlight.acquire(); pool.execute(() -> sendNotification(user)); } } catch (InterruptedException e) {}
  }
  public static void main(String[] a) throws Exception {
    ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(24); pool.prestartAllCoreThreads();
    CountDownLatch stopped = new CountDownLatch(1); Random r = new Random();
    new Thread(() -> dispatchLoop(pool), "dispatcher").start();
    new Thread(() -> { stopping.join(); pool.shutdown(); stopped.countDown(); }, "lifecycle").start();
    Executors.newScheduledThreadPool(2).scheduleAtFixedRate(() -> inbox.offer(r.nextInt(1000)), 0, 50, TimeUnit.MILLISECONDS);
    stopped.await();
  }
}
E
javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -proc:none Notifier.java || exit 1
java Notifier & P=$!
sleep 0.9
echo "READY $P"
wait
