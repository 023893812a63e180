#!/usr/bin/env bash
# truth: Redis with io-threads 4 is lightly loaded: its unused I/O threads are parked, by design, on mutexes that the main thread holds, and consumers wait in BLPOP. Twenty jobs a second pass through at once.
# state: healthy
# names: -
redis-server --bind 127.0.0.1 --port 6390 --save '' --io-threads 4 >redis.log & P=$!
cat > clients.py <<'PY'
import socket, threading, time
def connect():
    while True:
        try: return socket.create_connection(('127.0.0.1', 6390))
        except OSError: time.sleep(0.05)
def consume():
    s = connect()
    while True:
        s.sendall(b'BLPOP jobs 0\r\n'); s.recv(999); print('done', flush=True)
for _ in range(4): threading.Thread(target=consume).start()
s = connect()
while True:
    s.sendall(b'RPUSH jobs x\r\n'); s.recv(99); time.sleep(0.05)
PY
/usr/bin/python3 clients.py >progress.log 2>app.err &
sleep 1
echo READY $P; wait
