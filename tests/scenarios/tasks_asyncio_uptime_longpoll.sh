#!/bin/bash
# truth: A healthy uptime monitor: 200 tasks sleep between quick probes under a semaphore that is never exhausted, 4 consumers wait on an empty queue, and 30 dashboards long-poll on a Condition for up to 25 s by design, as no alert fires.
# state: healthy
# names: -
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
cat > scheduler.py <<'E'
import asyncio, random
import web

class Monitor:
    def __init__(self):
        self.probe_slots = asyncio.Semaphore(10)
        self.results = asyncio.Queue(maxsize=100)
        self.changed = asyncio.Condition()
        self.stopping = asyncio.Event()
        self.version = 1
        self.checks = 0

    async def probe(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", 9090)
        try:
            return await reader.readline() == b"ok\n"
        finally:
            writer.close()

    async def watch_target(self, name):
        await asyncio.sleep(random.uniform(0, 10))
        while True:
            async with self.probe_slots:
                up = await asyncio.wait_for(self.probe(), 2)
            await self.results.put((name, up))
            await asyncio.sleep(10)

    async def store_results(self):
        while True:
            name, up = await self.results.get()
            self.checks += 1
            if not up:
                async with self.changed:
                    self.version += 1
                    self.changed.notify_all()

    async def poll_alerts(self):
        seen = self.version
        async with self.changed:
            try:
                async with asyncio.timeout(25):
                    await self.changed.wait_for(lambda: self.version > seen)
            except TimeoutError:
                pass
        return self.version

    async def health(self):
        return f"checks={self.checks} backlog={self.results.qsize()} alerts={self.version - 1}"

async def main():
    m = Monitor()
    async with asyncio.TaskGroup() as group:
        for i in range(200):
            group.create_task(m.watch_target(f"shop-{i}"))
        for _ in range(4):
            group.create_task(m.store_results())
        group.create_task(web.serve({"/alerts": m.poll_alerts, "/healthz": m.health}))
        await m.stopping.wait()

asyncio.run(main())
E
cat > target.py <<'E'
import socketserver, time
class Status(socketserver.BaseRequestHandler):
    def handle(self):
        time.sleep(0.005)
        self.request.sendall(b"ok\n")
socketserver.ThreadingTCPServer(("127.0.0.1", 9090), Status).serve_forever()
E
/usr/bin/python3 target.py &
for _ in $(seq 50); do (: </dev/tcp/127.0.0.1/9090) 2>/dev/null && break; sleep 0.2; done
/usr/bin/python3 scheduler.py & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c30 -d10m http://127.0.0.1:8080/alerts >/dev/null &
sleep 3
kill -0 "$pid"
echo "READY $pid"
wait
