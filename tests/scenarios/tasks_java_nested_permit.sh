#!/bin/bash
# truth: Each invoice's virtual thread takes one of 8 database permits in issueInvoice, then needs a second in nextInvoiceNumber. Eight hold one each and wait for another, and the other 52 queue behind them, for good.
# state: hung
# names: nextInvoiceNumber issueInvoice
cat > Billing.java <<'EOF'
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;

public class Billing {
    static final Semaphore connections = new Semaphore(8, true);
    static final AtomicInteger sequence = new AtomicInteger();

    static int nextInvoiceNumber() throws InterruptedException {
        connections.acquire();
        try { return sequence.incrementAndGet(); } finally { connections.release(); }
    }

    static void loadLineItems(int account) throws InterruptedException { Thread.sleep(300); }

    static int issueInvoice(int account) throws InterruptedException {
        connections.acquire();
        try {
            loadLineItems(account);
            return nextInvoiceNumber();
        } finally { connections.release(); }
    }

    public static void main(String[] args) {
        Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> System.out.println(
            "issued " + sequence + ", waiting " + connections.getQueueLength()), 1, 1, TimeUnit.SECONDS);
        try (var jobs = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < 60; i++) {
                int account = i;
                jobs.submit(() -> issueInvoice(account));
            }
        }
    }
}
EOF
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
"$JDK/bin/java" Billing.java >app.log & pid=$!
for _ in {1..120}; do [ -s app.log ] && break; sleep 0.1; done
sleep 1
echo "READY $pid"
wait
