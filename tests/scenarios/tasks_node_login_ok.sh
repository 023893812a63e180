#!/bin/bash
# truth: A comfortably busy login service: about 8 logins a second each run a short pbkdf2 and a file read in libuv's pool, which never has a queue, and 40 event-stream connections stay open with a heartbeat every 15 s. Logins take tens of milliseconds.
# state: busy
# names: -
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
cat > auth.js <<'E'
const crypto = require('crypto');
const fs = require('fs/promises');
const http = require('http');
const pbkdf2 = require('util').promisify(crypto.pbkdf2);

const watchers = new Set();
const hashPassword = (password, salt) => pbkdf2(password, salt, 20000, 32, 'sha256');

async function loadAccount(name) {
  return JSON.parse(await fs.readFile(`${name}.json`, 'utf8'));
}

async function handleLogin(req, res) {
  const account = await loadAccount('demo');
  const hash = await hashPassword(req.headers['x-password'] || '', account.salt);
  res.statusCode = crypto.timingSafeEqual(hash, Buffer.from(account.hash, 'hex')) ? 200 : 401;
  res.end('done\n');
}

function watchRevocations(req, res) {
  res.writeHead(200, { 'Content-Type': 'text/event-stream' });
  res.write(': connected\n\n');
  watchers.add(res);
  res.on('close', () => watchers.delete(res));
}

async function main() {
  const salt = crypto.randomBytes(8).toString('hex');
  await fs.writeFile('demo.json', JSON.stringify({ salt, hash: (await hashPassword('demo', salt)).toString('hex') }));
  setInterval(() => watchers.forEach((res) => res.write(': ping\n\n')), 15000);
  http.createServer((req, res) => {
    if (req.url.startsWith('/login')) handleLogin(req, res).catch(() => res.destroy());
    else if (req.url === '/revocations') watchRevocations(req, res);
    else res.end(`watchers=${watchers.size}\n`);
  }).listen(8080, '127.0.0.1');
}
main();
E
node auth.js & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c40 -d10m http://127.0.0.1:8080/revocations >/dev/null &
curl -s --rate 8/s -H 'x-password: demo' 'http://127.0.0.1:8080/login?n=[1-9000]' >/dev/null &
sleep 2
kill -0 "$pid"
echo "READY $pid"
wait
