#!/bin/bash
# truth: A comfortably busy product page: about 60 requests a second each fork three virtual threads for 15 ms backend calls and join them. The pool of 32 connections never runs out, 50 consumers idle on a queue, and replies take about 20 ms.
# state: busy
# names: -
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > backend.py <<'E'
import socketserver, time
class Session(socketserver.StreamRequestHandler):
    def handle(self):
        for n, line in enumerate(self.rfile):
            time.sleep(0.015)
            self.wfile.write(b"ok " + line)
class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128
Server(("127.0.0.1", 9090), Session).serve_forever()
E
/usr/bin/python3 backend.py &
for _ in $(seq 50); do (: </dev/tcp/127.0.0.1/9090) 2>/dev/null && break; sleep 0.2; done
cat > ProductPage.java <<'E'
import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

public class ProductPage {
    record Connection(Socket socket, BufferedReader in) {}

    static final BlockingQueue<Connection> pool = new ArrayBlockingQueue<>(32);
    static final BlockingQueue<String> views = new LinkedBlockingQueue<>(1000);
    static final LongAdder counted = new LongAdder();

    static String loadFragment(String name) throws Exception {
        Connection c = pool.take();
        try {
            c.socket().getOutputStream().write((name + "\n").getBytes());
            return c.in().readLine();
        } finally {
            pool.put(c);
        }
    }

    static String renderPage() throws Exception {
        try (var scope = Executors.newVirtualThreadPerTaskExecutor()) {
            var details = scope.submit(() -> loadFragment("details"));
            var reviews = scope.submit(() -> loadFragment("reviews"));
            var offers = scope.submit(() -> loadFragment("offers"));
            views.offer("sku-1042");
            return String.join(",", details.get(), reviews.get(), offers.get()) + " free=" + pool.size();
        }
    }

    static void countViews() {
        try {
            while (true) { views.take(); counted.increment(); }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] args) throws Exception {
        while (pool.remainingCapacity() > 0) {
            var s = new Socket("127.0.0.1", 9090);
            pool.add(new Connection(s, new BufferedReader(new InputStreamReader(s.getInputStream()))));
        }
        for (int i = 0; i < 50; i++) Thread.ofVirtual().name("views-" + i).start(ProductPage::countViews);
        serve("/product", ProductPage::renderPage);
        new CountDownLatch(1).await();
    }

    static void reply(HttpExchange x, Callable<Object> handler) throws IOException {
        int status = 200;
        String text;
        try { text = handler.call() + "\n"; } catch (Exception e) { status = 500; text = e + "\n"; }
        byte[] body = text.getBytes();
        x.sendResponseHeaders(status, body.length);
        try (var out = x.getResponseBody()) { out.write(body); }
    }

    static void serve(String path, Callable<Object> handler) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 8080), 128);
        server.setExecutor(Executors.newVirtualThreadPerTaskExecutor());
        server.createContext(path, x -> reply(x, handler));
        server.createContext("/healthz", x -> reply(x, () -> "ok"));
        server.start();
    }
}
E
"$JDK/bin/java" ProductPage.java & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
echo 'function delay() return math.random(40, 120) end' > think.lua
wrk -t1 -c6 -d10m -s think.lua http://127.0.0.1:8080/product >/dev/null &
sleep 5
kill -0 "$pid"
echo "READY $pid"
wait
