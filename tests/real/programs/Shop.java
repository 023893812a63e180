import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Usage: Shop SCENE. One thread holds a lock, three wait for it, and pools idle. */
public class Shop {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static final ReentrantReadWriteLock index = new ReentrantReadWriteLock();
    static final StampedLock stamped = new StampedLock();
    static final long END = System.nanoTime() + 60_000_000_000L;
    static final int WARM_UP_CALLS = 100_000;
    static volatile long holdNanoseconds;
    static volatile long entries;

    static void compute(long nanoseconds) {
        for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end; ) entries++;
    }

    static void rebuildSynchronized() {
        synchronized (monitor) {
            compute(holdNanoseconds);
        }
    }

    static void lookUpSynchronized() {
        synchronized (monitor) {
            entries++;
        }
    }

    static void rebuild(Lock held) {
        held.lock();
        compute(holdNanoseconds);
        held.unlock();
    }

    static void lookUp(Lock wanted) {
        wanted.lock();
        entries++;
        wanted.unlock();
    }

    static void repeat(Runnable step, CountDownLatch warm, CountDownLatch done) {
        new Thread(() -> {
            for (int i = 0; i < WARM_UP_CALLS; i++) step.run();
            warm.countDown();
            while (System.nanoTime() < END) {
                step.run();
                LockSupport.parkNanos(500_000);
            }
            done.countDown();
        }).start();
    }

    /** Prints "ready" once the code has been compiled. */
    static void run(Runnable holder, Runnable waiter) throws InterruptedException {
        CountDownLatch warm = new CountDownLatch(4), done = new CountDownLatch(4);
        for (Runnable step : new Runnable[] {holder, waiter, waiter, waiter}) repeat(step, warm, done);
        warm.await();
        holdNanoseconds = 2_000_000;
        Thread.sleep(1500);
        System.out.println("ready");
        done.await();
    }

    public static void main(String[] arguments) throws InterruptedException {
        ((ThreadPoolExecutor) Executors.newFixedThreadPool(8)).prestartAllCoreThreads();
        Executors.newScheduledThreadPool(2).schedule(() -> {}, 1, TimeUnit.HOURS);
        ForkJoinPool.commonPool().execute(() -> {});
        switch (arguments[0]) {
            case "synchronized" -> run(Shop::rebuildSynchronized, Shop::lookUpSynchronized);
            case "reentrant" -> run(() -> rebuild(lock), () -> lookUp(lock));
            case "read-write" -> run(() -> rebuild(index.writeLock()), () -> lookUp(index.readLock()));
            case "stamped" -> run(() -> rebuild(stamped.asWriteLock()), () -> lookUp(stamped.asReadLock()));
            default -> System.exit(2);
        }
        System.exit(0);
    }
}
