#!/bin/bash
# truth: A checkout service calls a blocking carrier client through asyncio.to_thread. The carrier takes 0.6 s, so the default executor's 5 threads are always in fetch_carrier_rate and about 26 tasks queue for 2 to 3 s, even those that only read a small file.
# state: trouble
# names: fetch_carrier_rate quote_shipping show_terms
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
cat > carrier.py <<'E'
import http.server, time
class Rates(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.6)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"cents": 499}')
    def log_message(self, *args):
        pass
http.server.ThreadingHTTPServer(("127.0.0.1", 9090), Rates).serve_forever()
E
cat > checkout.py <<'E'
import asyncio, json, urllib.request
from concurrent.futures import ThreadPoolExecutor
import web

carrier = urllib.request.build_opener(urllib.request.ProxyHandler({}))

def fetch_carrier_rate(zone):
    with carrier.open(f"http://127.0.0.1:9090/rates/{zone}", timeout=10) as reply:
        return json.load(reply)["cents"]

def read_terms():
    with open("terms.txt") as f:
        return f.read()

async def quote_shipping():
    return await asyncio.to_thread(fetch_carrier_rate, "eu-1")

async def show_terms():
    return await asyncio.to_thread(read_terms)

async def health():
    return "ok"

async def main():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=5))
    await web.serve({"/shipping": quote_shipping, "/terms": show_terms, "/healthz": health})

asyncio.run(main())
E
echo "Returns within 30 days." > terms.txt
/usr/bin/python3 carrier.py &
/usr/bin/python3 checkout.py & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
sleep 1
wrk -t1 -c25 -d10m http://127.0.0.1:8080/shipping >/dev/null &
wrk -t1 -c6 -d10m http://127.0.0.1:8080/terms >/dev/null &
sleep 4
kill -0 "$pid"
echo "READY $pid"
wait
