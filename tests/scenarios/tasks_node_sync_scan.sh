#!/bin/bash
# truth: Each upload runs a scanner script with execFileSync, which keeps the event loop for 250 ms. Two uploaders are enough to stall all other requests, with the CPU nearly idle.
# state: trouble
# names: scanAttachment handleUpload
printf '#!/bin/sh\ncat >/dev/null\nsleep 0.25\necho clean\n' > avscan
chmod +x avscan
cat > tickets.js <<'EOF'
const http = require('http');
const { execFileSync } = require('child_process');

function scanAttachment(data) {
  return execFileSync('./avscan', { input: data }).toString().trim() === 'clean';
}

async function handleUpload(req, res) {
  const chunks = [];
  for await (const chunk of req) chunks.push(chunk);
  res.statusCode = scanAttachment(Buffer.concat(chunks)) ? 201 : 422;
  res.end();
}

function listTickets(req, res) {
  res.end(JSON.stringify([{ id: 1, subject: 'Printer on fire' }]));
}

http.createServer((req, res) => {
  if (req.method === 'POST') handleUpload(req, res).catch(() => res.destroy());
  else listTickets(req, res);
}).listen(8100, '127.0.0.1');
EOF
echo 'function delay() return 50 end' > pace.lua
echo 'wrk.method = "POST"; wrk.body = string.rep("x", 2000)' > upload.lua
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
node tickets.js & pid=$!
for _ in {1..50}; do curl -sf -m 1 -o /dev/null 127.0.0.1:8100 && break; sleep 0.1; done
wrk -t1 -c10 -d600s --timeout 60s -s pace.lua http://127.0.0.1:8100/tickets >/dev/null &
sleep 0.3
wrk -t1 -c2 -d600s --timeout 60s -s upload.lua http://127.0.0.1:8100/upload >/dev/null &
sleep 2
echo "READY $pid"
wait
