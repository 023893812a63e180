#!/usr/bin/env bash
# truth: A Node server hands 20 small jobs a second to three worker threads, which idle in Atomics.wait between jobs. Nothing queues.
# state: healthy
# names: -
cat > resize.js <<'EOF'
const { Worker, isMainThread, workerData, parentPort } = require('worker_threads');
if (isMainThread) {
  const pending = [], pool = [0, 1, 2].map(i => { const flag = new Int32Array(new SharedArrayBuffer(4)); pending[i] = [];
    new Worker(__filename, { workerData: flag }).on('message', m => pending[i].shift().end(m)); return flag; });
  let n = 0;
  require('http').createServer((q, res) => { const i = n++ % 3; pending[i].push(res); Atomics.add(pool[i], 0, 1); Atomics.notify(pool[i], 0); }).listen(8080, '127.0.0.1');
} else for (let done = 0; ; done++) {
  while (Atomics.load(workerData, 0) === done) Atomics.wait(workerData, 0, done);
  parentPort.postMessage(require('crypto').createHash('sha1').update(Buffer.alloc(65536)).digest('hex'));
}
EOF
node resize.js & pid=$!
for _ in $(seq 60); do (: <>/dev/tcp/127.0.0.1/8080) 2>/dev/null && break; sleep 0.05; done
cat > load.py <<'EOF'
import threading, time, urllib.request
def client():
    while True:
        t = time.time()
        try:
            urllib.request.urlopen(urllib.request.Request("http://127.0.0.1:8080/", headers={"Cookie": "PHPSESSID=u7c1d9e0a4b"}), timeout=120).read()
            print("ok %.3f" % (time.time() - t), flush=True)
        except Exception as e:
            print("error", e, flush=True); time.sleep(0.1)
        time.sleep(0.1)
for _ in range(2): threading.Thread(target=client).start()
EOF
/usr/bin/python3 load.py > progress.log 2>&1 &
sleep 1.2
echo "READY $pid"
wait
