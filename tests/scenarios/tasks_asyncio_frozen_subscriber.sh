#!/bin/bash
# truth: One of a quote hub's four subscribers has stopped reading. broadcast waits for good in drain() on that socket while publish_snapshot holds the ordering asyncio.Lock, and every other publisher is queued on the lock; the event loop is idle and /healthz answers.
# state: hung
# names: broadcast publish_snapshot
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > web.py <<'E'
import asyncio

async def serve(routes):
    async def connection(reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                path = head.split()[1].decode().partition("?")[0]
                body = f"{await routes[path]()}\n".encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()
    server = await asyncio.start_server(connection, "127.0.0.1", 8080)
    await server.serve_forever()
E
cat > quotes.py <<'E'
import asyncio, json, time
import web

class QuoteHub:
    def __init__(self):
        self.subscribers = []
        self.order_lock = asyncio.Lock()
        self.sequence = 0

    async def subscribe(self, reader, writer):
        self.subscribers.append(writer)
        try:
            await reader.read()
        finally:
            self.subscribers.remove(writer)

    async def broadcast(self, frame):
        for writer in list(self.subscribers):
            writer.write(frame)
            await writer.drain()

    async def publish_snapshot(self):
        async with self.order_lock:
            self.sequence += 1
            book = {"seq": self.sequence, "at": time.time(), "levels": "101.25x300;" * 4000}
            await self.broadcast(json.dumps(book).encode() + b"\n")
            return self.sequence

    async def health(self):
        return self.sequence

async def main():
    hub = QuoteHub()
    async with await asyncio.start_server(hub.subscribe, "127.0.0.1", 8081):
        await web.serve({"/publish": hub.publish_snapshot, "/healthz": hub.health})

asyncio.run(main())
E
cat > dashboard.py <<'E'
import socket
for quote in socket.create_connection(("127.0.0.1", 8081)).makefile("rb"):
    pass
E
/usr/bin/python3 quotes.py & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
for _ in 1 2 3; do /usr/bin/python3 dashboard.py & done
# a subscriber that has frozen with its connection open
(exec 3</dev/tcp/127.0.0.1/8081; exec sleep 900) &
sleep 1
wrk -t1 -c20 -d10m http://127.0.0.1:8080/publish >/dev/null &
sleep 4
kill -0 "$pid"
echo "READY $pid"
wait
