#!/bin/bash
# truth: Every request sends a blocking 200 ms address look-up to a ThreadPoolExecutor of 3 threads. With 30 clients, tasks queue for about 2 s in verify_address, though the loop and the CPU are idle.
# state: trouble
# names: verify_address lookup_postcode handle_order
cat > orders.py <<'EOF'
import asyncio
import urllib.request
from concurrent.futures import ThreadPoolExecutor

sdk_pool = ThreadPoolExecutor(max_workers=3)
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

def lookup_postcode(code):
    with opener.open("http://127.0.0.1:8101/" + code) as reply:
        return reply.read()

async def verify_address(code):
    return await asyncio.get_running_loop().run_in_executor(sdk_pool, lookup_postcode, code)

async def handle_order(reader, writer):
    try:
        while await reader.readuntil(b"\r\n\r\n"):
            body = await verify_address("10115")
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            await writer.drain()
    except (asyncio.IncompleteReadError, OSError):
        writer.close()

async def main():
    server = await asyncio.start_server(handle_order, "127.0.0.1", 8100)
    await server.serve_forever()

asyncio.run(main())
EOF
cat > postcodes.js <<'EOF'
require('http').createServer((req, res) => setTimeout(() => res.end('Berlin\n'), 200)).listen(8101, '127.0.0.1');
EOF
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
node postcodes.js &
/usr/bin/python3 orders.py & pid=$!
for _ in {1..50}; do curl -sf -m 1 -o /dev/null 127.0.0.1:8100 && break; sleep 0.1; done
wrk -t1 -c30 -d600s --timeout 60s http://127.0.0.1:8100/ >/dev/null &
sleep 3
echo "READY $pid"
wait
