#!/usr/bin/env bash
# truth: A multiprocessing.Pool worker was killed while holding the task queue's read lock. The other workers and its replacement wait for that lock for ever, and the parent waits in pool.map.
# state: hung
# names: import_batch
cat > etl.py <<'EOF'
import os, signal, time
from multiprocessing import Pool
def parse_chunk(n): return sum(range(n))
def import_batch(pool): return pool.map(parse_chunk, [20000] * 12)
def wait_for_upload(): time.sleep(0.4)
with Pool(3) as pool:
    while True:
        import_batch(pool); print("ok", flush=True)
        wait_for_upload()
EOF
/usr/bin/python3 etl.py > progress.log & pid=$!
for _ in $(seq 100); do [ -s progress.log ] && break; sleep 0.02; done
sleep 0.1
# As the OOM killer would: end the worker that is reading the task pipe.
for c in $(pgrep -P $pid); do grep -q pipe "/proc/$c/wchan" && { kill -9 "$c"; break; }; done
sleep 1.2
echo "READY $pid"
wait
