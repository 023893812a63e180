import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Prints "ready", and at a line of input lets six threads share two connections. One function both
 * waits for a connection and sleeps while it has one. Then it prints the waiting.
 */
public class Borrowers {
    static final int THREADS = 6, QUERIES = 30;
    static final BlockingQueue<String> connections =
        new ArrayBlockingQueue<>(2, true, List.of("first", "second"));
    static final AtomicLong waitNs = new AtomicLong();
    static final CountDownLatch done = new CountDownLatch(THREADS);

    static void query() throws InterruptedException {
        long asked = System.nanoTime();
        String connection = connections.take();
        waitNs.addAndGet(System.nanoTime() - asked);
        Thread.sleep(40);
        connections.put(connection);
    }

    static void work() {
        try {
            for (int i = 0; i < QUERIES; i++) {
                query();
                Thread.sleep(1);
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        done.countDown();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < THREADS; i++) new Thread(Borrowers::work).start();
        done.await();
        System.out.println("wait_ns=" + waitNs.get());
        Thread.sleep(60_000);
    }
}
