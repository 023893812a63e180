// Scenes of virtual threads. It prints "ready", plays the scene once it has read a line, and prints
// how long the threads have waited.
import com.sun.net.httpserver.SimpleFileServer;
import java.io.*;
import java.net.*;
import java.nio.file.Path;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

public class Virtual {
    interface Job { void run() throws Exception; }
    static class Table {}

    static final long SCENE_NS = 3_000_000_000L;
    static final ReentrantLock lock = new ReentrantLock(true);
    static final Table table = new Table();
    static final AtomicLong waitNs = new AtomicLong(), lateNs = new AtomicLong();
    static volatile Object garbage;
    static volatile boolean isWarm;

    static Runnable unchecked(Job job) {
        return () -> {
            try { job.run(); } catch (Exception e) { throw new RuntimeException(e); }
        };
    }

    static Thread start(String name, Job job) {
        return Thread.ofVirtual().name(name).start(unchecked(job));
    }

    static void rest() throws Exception {
        if (isWarm) Thread.sleep(1_000_000); else Thread.yield();
    }

    static void descend(int depth, Job job) throws Exception {
        if (depth == 0) job.run(); else descend(depth - 1, job);
    }

    static void restWithMonitor(Object monitor) throws Exception {
        // After this, most of the stack stays in the heap while the thread runs.
        Thread.yield();
        synchronized (monitor) { Thread.sleep(1_000_000); }
    }

    static void enter(Object monitor) {
        synchronized (monitor) { garbage = monitor; }
    }

    // One thread in each sort of wait.
    static void startZoo() throws Exception {
        var readWrite = new ReentrantReadWriteLock();
        var stamped = new StampedLock();
        var full = new ArrayBlockingQueue<>(1, false, List.of(1));
        var server = new ServerSocket(0, 9, InetAddress.getLoopbackAddress());
        var idle = new ServerSocket(0, 9, InetAddress.getLoopbackAddress());
        var executor = Executors.newVirtualThreadPerTaskExecutor();
        garbage = executor;
        for (int i = 0; i < 20_000; i++) descend(3, Virtual::rest);
        isWarm = true;
        start("compiled", () -> descend(3, Virtual::rest));
        readWrite.writeLock().lock();
        stamped.writeLock();
        Thread holder = start("holder", () -> { lock.lock(); descend(40, Virtual::rest); });
        start("monitor-holder", () -> descend(40, () -> restWithMonitor(table)));
        Thread.sleep(300);
        start("monitor", () -> enter(table));
        start("lock", lock::lock);
        start("timed-lock", () -> lock.tryLock(1, TimeUnit.HOURS));
        start("reader", () -> readWrite.readLock().lock());
        start("stamped", stamped::writeLock);
        start("permit", () -> new Semaphore(0).acquire());
        start("take", () -> new LinkedBlockingQueue<>().take());
        start("handoff", () -> new SynchronousQueue<>().put(1));
        start("put", () -> full.put(2));
        start("condition", () -> {
            var own = new ReentrantLock();
            own.lock();
            own.newCondition().await();
        });
        start("notice", () -> { synchronized (full) { full.wait(); } });
        start("latch", () -> new CountDownLatch(1).await());
        start("future", () -> new CompletableFuture<>().get());
        start("join", holder::join);
        start("get", () -> executor.submit(unchecked(() -> {
            Thread.currentThread().setName("submitted");
            rest();
        })).get());
        start("accept", idle::accept);
        start("read", () -> new Socket(server.getInetAddress(), server.getLocalPort())
            .getInputStream().read());
        start("write", () -> new Socket(server.getInetAddress(), server.getLocalPort())
            .getOutputStream().write(new byte[16 << 20]));
        start("scope", () -> { fork(); server.close(); });
    }

    // StructuredTaskScope is a preview, and is made in another way from 25.
    static void fork() throws Exception {
        var type = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = type.isInterface() ? type.getMethod("open").invoke(null)
                                          : type.getConstructor().newInstance();
        type.getMethod("fork", Callable.class).invoke(scope, (Callable<Object>) () -> {
            Thread.currentThread().setName("forked");
            rest();
            return null;
        });
        type.getMethod("join").invoke(scope);
    }

    static void refresh(boolean isMonitor) throws Exception {
        long startNs = System.nanoTime();
        if (isMonitor) {
            synchronized (table) {
                waitNs.addAndGet(System.nanoTime() - startNs);
                Thread.sleep(3);
            }
            return;
        }
        lock.lock();
        waitNs.addAndGet(System.nanoTime() - startNs);
        Thread.sleep(3);
        lock.unlock();
    }

    static void contend(boolean isMonitor, boolean collects) throws Exception {
        long endNs = System.nanoTime() + SCENE_NS;
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < 30; i++)
                executor.submit(unchecked(() -> {
                    while (System.nanoTime() < endNs) {
                        refresh(isMonitor);
                        long dueNs = System.nanoTime() + 1_000_000;
                        Thread.sleep(1);
                        lateNs.addAndGet(System.nanoTime() - dueNs);
                    }
                }));
            while (collects && System.nanoTime() < endNs) {
                for (int i = 0; i < 2000; i++) garbage = new byte[1000];
                Thread.sleep(20);
            }
        }
    }

    static void debit() throws Exception {
        synchronized (table) { Thread.sleep(300); lock.lock(); }
    }

    static void credit() throws Exception {
        lock.lock();
        Thread.sleep(300);
        enter(table);
    }

    static void serveFiles(String port, String folder) {
        var server = SimpleFileServer.createFileServer(
            new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(port)),
            Path.of(folder), SimpleFileServer.OutputLevel.NONE);
        server.setExecutor(Executors.newVirtualThreadPerTaskExecutor());
        server.start();
    }

    public static void main(String[] arguments) throws Exception {
        String scene = arguments[0];
        start("first", () -> {}).join();
        switch (scene) {
            case "zoo" -> startZoo();
            case "deadlock" -> { start("debit", Virtual::debit); start("credit", Virtual::credit); }
            case "server" -> serveFiles(arguments[1], arguments[2]);
            case "crowd" -> {
                isWarm = true;
                for (int i = 0; i < 100_000; i++) start("idle", Virtual::rest);
            }
            default -> {}
        }
        Thread.sleep(700);
        System.out.println("ready");
        var input = new BufferedReader(new InputStreamReader(System.in));
        input.readLine();
        contend(scene.startsWith("monitor"), scene.endsWith("moving"));
        System.out.println("wait_ns=" + waitNs + " late_ns=" + lateNs);
        input.readLine();
    }
}
