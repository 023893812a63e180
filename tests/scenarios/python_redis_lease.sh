#!/usr/bin/env bash
# truth: A crashed worker left a Redis lock key with a ten-minute expiry. All five job threads retry SET NX with jittered sleeps and no job gets done.
# state: hung
# names: acquire_lease sync_account
redis-server --bind 127.0.0.1 --port 6390 --save '' >redis.log &
cat > worker.py <<'PY'
import random, socket, sys, threading, time
class Redis:
    def __init__(self): self.f = socket.create_connection(('127.0.0.1', 6390)).makefile('rwb')
    def call(self, line):
        self.f.write(line.encode() + b'\r\n'); self.f.flush(); return self.f.readline().strip()
def acquire_lease(r, key):
    while r.call(f'SET {key} me NX EX 600') != b'+OK':
        time.sleep(random.uniform(0.05, 0.15))
def sync_account(r):
    acquire_lease(r, 'lock:ledger')
    r.call('INCR synced'); r.call('DEL lock:ledger'); print('done', flush=True)
def consume():
    r = Redis()
    while True: sync_account(r)
if sys.argv[1:] == ['crash']:
    acquire_lease(Redis(), 'lock:ledger'); sys.exit(0)
for _ in range(5): threading.Thread(target=consume).start()
PY
for _ in $(seq 30); do /usr/bin/python3 worker.py crash 2>/dev/null && break; sleep 0.05; done
/usr/bin/python3 worker.py >progress.log 2>app.err & P=$!
sleep 0.6
echo READY $P; wait
