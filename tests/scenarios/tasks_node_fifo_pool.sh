#!/bin/bash
# truth: An upload service appends events to a named pipe whose collector is no longer running. The opens by notifyCollector block all four threads of libuv's pool for good, so every readFile in loadTemplate is queued and page requests hang, while the event loop is idle and /healthz answers.
# state: hung
# names: notifyCollector loadTemplate
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > server.js <<'E'
const fs = require('fs/promises');
const http = require('http');

async function notifyCollector(event) {
  await fs.appendFile('events.pipe', JSON.stringify(event) + '\n');
}

async function loadTemplate(name) {
  return await fs.readFile(`${name}.html`, 'utf8');
}

async function handleRequest(req, res) {
  if (req.url === '/healthz') return res.end('ok\n');
  const page = await loadTemplate('upload');
  notifyCollector({ path: req.url, at: Date.now() }).catch((e) => console.error(e.message));
  res.end(page.replace('{{user}}', 'guest'));
}

http.createServer((req, res) => {
  handleRequest(req, res).catch((e) => { res.statusCode = 500; res.end(e.message); });
}).listen(8080, '127.0.0.1');
E
echo '<h1>Upload a file, {{user}}</h1>' > upload.html
mkfifo events.pipe
node server.js & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c20 -d10m http://127.0.0.1:8080/upload >/dev/null &
sleep 3
kill -0 "$pid"
echo "READY $pid"
wait
