import java.util.Scanner;
import java.util.concurrent.locks.ReentrantLock;

/** Work for the benchmarks, as in work.c: eight threads that wait for one ReentrantLock. */
public class Ledger {
    static final ReentrantLock lock = new ReentrantLock();
    static volatile long entries;
    static volatile long checksum;

    static void compute(int steps) {
        long hash = checksum;
        for (int i = 0; i < steps; i++)
            hash = hash * 31 + (hash >> 7) + i;
        checksum = hash;
    }

    static void post() {
        while (true) {
            compute(20000);
            lock.lock();
            compute(20000);
            entries++;
            lock.unlock();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 8; i++) {
            Thread thread = new Thread(Ledger::post);
            thread.setDaemon(true);
            thread.start();
        }
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            int millis = input.nextInt();
            long before = entries, began = System.nanoTime();
            Thread.sleep(millis);
            System.out.println((entries - before) * 1e9 / (System.nanoTime() - began));
        }
    }
}
