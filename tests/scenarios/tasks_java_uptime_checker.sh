#!/bin/bash
# truth: 200 virtual threads each sleep 4 s between probes of a site that answers in 20 ms, under a 32-permit semaphore that never runs out. Four more wait on an empty alert queue, and main on a shutdown latch. All probes are on time.
# state: healthy
# names: -
cat > Uptime.java <<'EOF'
import java.io.IOException;
import java.net.Socket;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;

public class Uptime {
    static final Semaphore inFlight = new Semaphore(32);
    static final BlockingQueue<String> alerts = new LinkedBlockingQueue<>();
    static final AtomicInteger passed = new AtomicInteger();

    static void probe(int site) throws InterruptedException {
        inFlight.acquire();
        try (var socket = new Socket("127.0.0.1", 8101)) {
            socket.setSoTimeout(2000);
            socket.getOutputStream().write("GET /health HTTP/1.0\r\n\r\n".getBytes());
            socket.getInputStream().readAllBytes();
            if (passed.incrementAndGet() % 50 == 0)
                System.out.println("passed " + passed + ", free permits " + inFlight.availablePermits());
        } catch (IOException e) {
            alerts.put("site " + site + ": " + e);
        } finally { inFlight.release(); }
    }

    static Void monitorSite(int site) throws InterruptedException {
        Thread.sleep(site * 20L);
        while (true) { probe(site); Thread.sleep(4000); }
    }

    static Void deliverAlerts() throws InterruptedException {
        while (true) System.err.println(alerts.take());
    }

    public static void main(String[] args) throws Exception {
        var shutdown = new CountDownLatch(1);
        Runtime.getRuntime().addShutdownHook(new Thread(shutdown::countDown));
        var tasks = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < 4; i++) tasks.submit(Uptime::deliverAlerts);
        for (int i = 0; i < 200; i++) { int site = i; tasks.submit(() -> monitorSite(site)); }
        shutdown.await();
    }
}
EOF
cat > site.js <<'EOF'
require('http').createServer((req, res) => setTimeout(() => res.end('ok\n'), 20)).listen(8101, '127.0.0.1');
EOF
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
node site.js &
for _ in {1..30}; do curl -sf -m 1 -o /dev/null 127.0.0.1:8101 && break; sleep 0.1; done
"$JDK/bin/java" Uptime.java >app.log & pid=$!
for _ in {1..90}; do [ -s app.log ] && break; sleep 0.1; done
sleep 3
echo "READY $pid"
wait
