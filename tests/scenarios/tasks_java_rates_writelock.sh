#!/bin/bash
# truth: refreshRates, on a virtual thread, holds the write lock of a ReentrantReadWriteLock across four slow downloads, 1.6 s of every 1.8 s. About 40 request virtual threads wait for the read lock in convertPrice.
# state: trouble
# names: convertPrice refreshRates downloadRate
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > backend.py <<'E'
import socketserver, time
class Session(socketserver.StreamRequestHandler):
    def handle(self):
        for n, line in enumerate(self.rfile):
            time.sleep(0.4)
            self.wfile.write(b"1.0842\n")
class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128
Server(("127.0.0.1", 9090), Session).serve_forever()
E
/usr/bin/python3 backend.py &
for _ in $(seq 50); do (: </dev/tcp/127.0.0.1/9090) 2>/dev/null && break; sleep 0.2; done
cat > PricingService.java <<'E'
import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

public class PricingService {
    static final ReentrantReadWriteLock ratesLock = new ReentrantReadWriteLock();
    static final Map<String, Double> rates = new HashMap<>();

    static double downloadRate(String currency) throws IOException {
        try (var s = new Socket("127.0.0.1", 9090)) {
            s.getOutputStream().write((currency + "\n").getBytes());
            return Double.parseDouble(new BufferedReader(new InputStreamReader(s.getInputStream())).readLine());
        }
    }

    static void refreshRates() throws IOException {
        ratesLock.writeLock().lock();
        try {
            for (String currency : List.of("USD", "GBP", "CHF", "JPY")) rates.put(currency, downloadRate(currency));
        } finally {
            ratesLock.writeLock().unlock();
        }
    }

    static long convertPrice(long cents, String currency) {
        ratesLock.readLock().lock();
        try {
            return Math.round(cents * rates.getOrDefault(currency, 1.0));
        } finally {
            ratesLock.readLock().unlock();
        }
    }

    public static void main(String[] args) throws Exception {
        Executors.newSingleThreadScheduledExecutor(Thread.ofVirtual().name("rates-refresh").factory())
            .scheduleWithFixedDelay(() -> {
                try { refreshRates(); } catch (IOException e) { e.printStackTrace(); }
            }, 0, 200, TimeUnit.MILLISECONDS);
        serve("/price", () -> convertPrice(1999, "USD"));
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
"$JDK/bin/java" PricingService.java & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
echo 'function delay() return 100 end' > think.lua
wrk -t1 -c40 -d10m -s think.lua http://127.0.0.1:8080/price >/dev/null &
sleep 4
kill -0 "$pid"
echo "READY $pid"
wait
