#!/bin/bash
# truth: A gateway holds 120 device connections that send a heartbeat every 3 s, each with a sender task waiting on an empty outbox. Main waits on a shutdown Event. Heartbeats are stored and acknowledged at once, under a semaphore that is never exhausted.
# state: healthy
# names: -
cat > gateway.py <<'EOF'
import asyncio
import signal
import time

last_seen = {}
store_slots = asyncio.Semaphore(16)

async def push_commands(outbox, writer):
    while True:
        writer.write(await outbox.get())
        await writer.drain()

async def serve_device(reader, writer):
    outbox = asyncio.Queue(32)
    sender = asyncio.create_task(push_commands(outbox, writer))
    try:
        while device := await asyncio.wait_for(reader.readline(), 120):
            async with store_slots:
                last_seen[device] = time.time()
            writer.write(b"ack\n")
    finally:
        sender.cancel()
        writer.close()

async def main():
    shutdown = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, shutdown.set)
    async with await asyncio.start_server(serve_device, "127.0.0.1", 8102):
        await shutdown.wait()

asyncio.run(main())
EOF
cat > devices.py <<'EOF'
import asyncio
import time

async def device(n):
    await asyncio.sleep(n / 40)
    reader, writer = await asyncio.open_connection("127.0.0.1", 8102)
    while True:
        start = time.monotonic()
        writer.write(b"device-%d\n" % n)
        await reader.readexactly(4)
        print("ack after %.1f ms" % ((time.monotonic() - start) * 1e3), flush=True)
        await asyncio.sleep(3)

async def main():
    await asyncio.gather(*map(device, range(120)))

asyncio.run(main())
EOF
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
/usr/bin/python3 gateway.py & pid=$!
for _ in {1..50}; do (: <>/dev/tcp/127.0.0.1/8102) 2>/dev/null && break; sleep 0.1; done
/usr/bin/python3 devices.py >app.log &
sleep 4
echo "READY $pid"
wait
