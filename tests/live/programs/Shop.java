import java.io.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;
import java.util.function.LongConsumer;

/**
 * Usage: Shop SCENE. Prints "ready" once its code is warm, plays the scene at a line of input, and
 * prints its waiting. Pools and latches idle meanwhile. Any Java from 11 runs this.
 */
public class Shop {
    static final class Table {}

    static class Pricer {
        long price() { return 1; }
    }

    public static final class Plugin0 implements LongConsumer {
        @Override public void accept(long nanoseconds) { LockSupport.parkNanos(nanoseconds); }
    }

    /** Each loads a copy of that class under another name, which goes when the loader does. */
    static final class Loader extends ClassLoader {
        LongConsumer load(int number) throws Exception {
            byte[] first = Shop.class.getResourceAsStream("Shop$Plugin0.class").readAllBytes();
            byte[] copy = new String(first, "ISO-8859-1").replace("Plugin0", "Plugin" + number)
                .getBytes("ISO-8859-1");
            return (LongConsumer) defineClass(null, copy, 0, copy.length).getConstructor()
                .newInstance();
        }
    }

    /** For an emulated CPU, -Dslowness=N makes the scene and its holds so many times as long. */
    static final long SLOWNESS = Long.getLong("slowness", 1);
    static final long SCENE_NS = SLOWNESS * 1_000_000_000L, HOLD_NS = SLOWNESS * 10_000_000;
    static final int WARM_UP_CALLS = 200_000;
    static final AtomicLong waitNs = new AtomicLong();
    static Table table = new Table(), other = new Table();
    static Lock writeLock, readLock;
    static Pricer pricer = new Pricer();
    static volatile long holdNs, total;
    static volatile Object garbage;
    static volatile boolean collects;
    static int holds;

    static void hold() {
        for (long end = System.nanoTime() + holdNs; System.nanoTime() < end; )
            LockSupport.parkNanos(end - System.nanoTime());
        if (collects && ++holds % 10 == 0) collect();
    }

    static void rebuildSynchronized(Table which) {
        long asked = System.nanoTime();
        synchronized (which) {
            waitNs.addAndGet(System.nanoTime() - asked);
            hold();
        }
    }

    static void lookUpSynchronized(Table which) {
        long asked = System.nanoTime();
        synchronized (which) { // the waiters wait here
            waitNs.addAndGet(System.nanoTime() - asked);
            total += pricer.price();
        }
    }

    static void rebuild() {
        long asked = System.nanoTime();
        writeLock.lock();
        waitNs.addAndGet(System.nanoTime() - asked);
        hold();
        writeLock.unlock();
    }

    static void lookUp() {
        long asked = System.nanoTime();
        readLock.lock();
        waitNs.addAndGet(System.nanoTime() - asked);
        total += pricer.price();
        readLock.unlock();
    }

    /** One hot method calls both, so the JIT inlines the holder and the waiter into it. */
    static void serve(boolean rebuilds, Table which) {
        if (writeLock == null && rebuilds) rebuildSynchronized(which);
        else if (writeLock == null) lookUpSynchronized(which);
        else if (rebuilds) rebuild();
        else lookUp();
    }

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void pause(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void contend(long durationNs, Runnable meanwhile, Table... tables) throws Exception {
        long end = System.nanoTime() + durationNs;
        CountDownLatch done = new CountDownLatch(4 * tables.length);
        for (int i = 0; i < 4 * tables.length; i++) {
            boolean rebuilds = i % 4 == 0;
            Table which = tables[i / 4];
            start((rebuilds ? "catalogue-rebuilder-№" : "checkout-") + i, () -> {
                while (System.nanoTime() < end) {
                    serve(rebuilds, which);
                    LockSupport.parkNanos(holdNs / 10);
                }
                done.countDown();
            });
        }
        while (!done.await(100, TimeUnit.MILLISECONDS)) meanwhile.run();
    }

    /** A new subclass makes the JVM discard code that assumed there was none, even on a stack. */
    static void deoptimize() {
        pricer = new Pricer() {
            @Override long price() { return 2; }
        };
    }

    static void collect() {
        garbage = new byte[1 << 16];
        System.gc();
    }

    static void runPlugin(int number) throws Exception {
        LongConsumer plugin = new Loader().load(number);
        for (int i = 0; i < 1000; i++) plugin.accept(0);
        pause(20);
        plugin.accept(100_000_000);
        pause(200);
    }

    static void takeBoth(Object first, Object second, CyclicBarrier both) {
        Runnable next = () -> {
            try {
                both.await();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
            if (second instanceof Lock) ((Lock) second).lock();
            else synchronized (second) { total++; }
        };
        if (first instanceof Lock) {
            ((Lock) first).lock();
            next.run();
        } else {
            synchronized (first) { next.run(); }
        }
    }

    static void deadlock(Object one, Object two) {
        CyclicBarrier both = new CyclicBarrier(2);
        start("debit", () -> takeBoth(one, two, both));
        start("credit", () -> takeBoth(two, one, both));
        pause(200);
    }

    static void idle() {
        ((ThreadPoolExecutor) Executors.newFixedThreadPool(3)).prestartAllCoreThreads();
        Executors.newScheduledThreadPool(1).schedule(() -> {}, 1, TimeUnit.HOURS);
        ForkJoinPool.commonPool().execute(() -> {});
        Thread forever = start("permit", () -> new Semaphore(0).acquireUninterruptibly());
        for (Callable<?> wait : new Callable<?>[] {
                 () -> { new CountDownLatch(1).await(); return null; },
                 () -> { forever.join(); return null; },
                 () -> new CompletableFuture<>().get()})
            start("idler", new FutureTask<>(wait));
    }

    static void chooseLocks(String scene) {
        if (scene.equals("read-write")) {
            ReadWriteLock index = new ReentrantReadWriteLock();
            writeLock = index.writeLock();
            readLock = index.readLock();
        } else if (scene.equals("stamped")) {
            StampedLock index = new StampedLock();
            writeLock = index.asWriteLock();
            readLock = index.asReadLock();
        } else if (scene.startsWith("reentrant")) {
            writeLock = readLock = new ReentrantLock();
        }
    }

    public static void main(String[] arguments) throws Exception {
        String scene = arguments[0];
        idle();
        chooseLocks(scene);
        if (scene.equals("monitor-deadlock")) deadlock(table, other);
        else if (scene.equals("mixed-deadlock")) deadlock(table, new ReentrantLock());
        else if (!scene.equals("cold") && !scene.equals("plugins")) {
            for (int i = 0; i < WARM_UP_CALLS; i++) serve(i % 2 == 0, table);
            holdNs = 20_000;
            contend(SCENE_NS / 3, () -> {}, table);
        }
        holdNs = HOLD_NS;
        waitNs.set(0);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        input.readLine();
        if (scene.endsWith("moving")) {
            table = new Table();
            chooseLocks(scene);
            collects = true;
            contend(SCENE_NS, () -> {}, table);
        } else if (scene.equals("plugins")) {
            for (int number = 1; number <= 8; number++) {
                runPlugin(number);
                for (int i = 0; i < 3; i++) System.gc();
            }
        } else if (scene.equals("two-tables")) {
            contend(SCENE_NS, () -> {}, table, other);
        } else {
            contend(SCENE_NS, scene.endsWith("deoptimized") ? Shop::deoptimize : () -> {}, table);
        }
        System.out.println("wait_ns=" + waitNs.get());
        input.readLine();
        System.exit(0);
    }
}
