#!/bin/bash
# truth: A multiplexed RPC client's reader virtual thread died on an unexpected error line, and its executor swallowed the exception. Replies lie unread in the socket, and 40 request virtual threads wait for good in CompletableFuture.join in queryStock.
# state: hung
# names: queryStock checkAvailability
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > backend.py <<'E'
import socketserver, time
class Session(socketserver.StreamRequestHandler):
    def handle(self):
        for n, line in enumerate(self.rfile):
            time.sleep(0.002)
            self.wfile.write(b"ERR rebalancing\n" if n == 200 else line.split()[0] + b" 17\n")
class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128
Server(("127.0.0.1", 9090), Session).serve_forever()
E
/usr/bin/python3 backend.py &
for _ in $(seq 50); do (: </dev/tcp/127.0.0.1/9090) 2>/dev/null && break; sleep 0.2; done
cat > StockService.java <<'E'
import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

public class StockService {
    static class WarehouseClient {
        final Map<Long, CompletableFuture<Integer>> pending = new ConcurrentHashMap<>();
        final AtomicLong ids = new AtomicLong();
        final ExecutorService background = Executors.newVirtualThreadPerTaskExecutor();
        final Socket socket = new Socket("127.0.0.1", 9090);

        WarehouseClient() throws IOException { background.submit(this::readReplies); }

        Void readReplies() throws IOException {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            for (String line; (line = in.readLine()) != null; ) {
                String[] f = line.split(" ");
                pending.remove(Long.parseLong(f[0])).complete(Integer.parseInt(f[1]));
            }
            return null;
        }

        int queryStock(String sku) throws IOException {
            long id = ids.incrementAndGet();
            var answer = new CompletableFuture<Integer>();
            pending.put(id, answer);
            socket.getOutputStream().write((id + " " + sku + "\n").getBytes());
            return answer.join();
        }
    }

    static String checkAvailability(WarehouseClient warehouse) throws IOException {
        return warehouse.queryStock("sku-1042") > 0 ? "in stock" : "sold out";
    }

    public static void main(String[] args) throws Exception {
        var warehouse = new WarehouseClient();
        serve("/stock", () -> checkAvailability(warehouse));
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
"$JDK/bin/java" StockService.java & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c40 -d10m http://127.0.0.1:8080/stock >/dev/null &
sleep 4
kill -0 "$pid"
echo "READY $pid"
wait
