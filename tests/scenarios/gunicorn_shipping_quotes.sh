#!/usr/bin/env bash
# truth: A backend answers 503 to three calls in four, at once. All 4 gunicorn sync workers spend nearly all their time asleep in urllib3's retry back-off while clients queue.
# state: trouble
# names: fetch_shipping_rate quote
cat > rates.py <<'EOF'
import http.server, random
class H(http.server.BaseHTTPRequestHandler):
    def do_GET(s):
        s.send_response(200 if random.random() < 0.25 else 503); s.send_header("Content-Length", "0"); s.end_headers()
    def log_message(*a): pass
http.server.ThreadingHTTPServer(("127.0.0.1", 9000), H).serve_forever()
EOF
/usr/bin/python3 rates.py &
cat > quotes.py <<'EOF'
import requests
from flask import Flask
from urllib3.util.retry import Retry
app = Flask(__name__); session = requests.Session(); session.trust_env = False
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=Retry(total=4, backoff_factor=0.15, status_forcelist=[503], raise_on_status=False)))
def fetch_shipping_rate(): return session.get("http://127.0.0.1:9000/rate", timeout=5).status_code
@app.route("/")
def quote(): return str(fetch_shipping_rate())
EOF
gunicorn --preload -w 4 -b 127.0.0.1:8080 quotes:app 2> err.log & pid=$!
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
        time.sleep(0)
for _ in range(14): threading.Thread(target=client).start()
EOF
/usr/bin/python3 load.py > progress.log 2>&1 &
sleep 1.2
echo "READY $pid"
wait
