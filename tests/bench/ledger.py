"""Work for the benchmarks, as in work.c: eight threads that wait for one Lock."""

import sys
import threading
import time

lock = threading.Lock()
entries = 0


def post() -> None:
    global entries
    while True:
        sum(range(2000))
        with lock:
            entries += 1
            time.sleep(0.00002)


for _ in range(8):
    threading.Thread(target=post, daemon=True).start()
for line in sys.stdin:
    before, began = entries, time.monotonic()
    time.sleep(int(line) / 1000)
    print((entries - before) / (time.monotonic() - began), flush=True)
