import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * Prints "ready", and at a line of input holds a monitor four times for ever longer, while one
 * thread waits for it. Then it prints the length of each wait. Other threads nap so often that
 * the process is too dear to hook.
 */
public class Stalls {
    static final Object books = new Object();
    static final Semaphore held = new Semaphore(0), read = new Semaphore(0);
    static final long[] HOLDS_MS = {110, 150, 300, 700};

    static void closeBooks(long milliseconds) throws InterruptedException {
        synchronized (books) {
            held.release();
            Thread.sleep(milliseconds);
        }
    }

    static long readBalance() {
        long asked = System.nanoTime();
        synchronized (books) {
            return System.nanoTime() - asked;
        }
    }

    public static void main(String[] arguments) throws Exception {
        long[] waits = new long[HOLDS_MS.length];
        new Thread(() -> {
            for (int i = 0; i < waits.length; i++) {
                held.acquireUninterruptibly();
                waits[i] = readBalance();
                read.release();
            }
        }).start();
        for (int i = 0; i < 4; i++)
            new Thread(() -> { for (;;) LockSupport.parkNanos(10_000); }).start();
        System.out.println("ready");
        System.in.read();
        Thread.sleep(1000);
        for (long milliseconds : HOLDS_MS) {
            Thread.sleep(500);
            closeBooks(milliseconds);
            read.acquire();
        }
        StringBuilder line = new StringBuilder();
        for (int i = 0; i < waits.length; i++) line.append(" stall" + i + "_ns=" + waits[i]);
        System.out.println(line);
        Thread.sleep(60_000);
    }
}
