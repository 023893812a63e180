#!/usr/bin/env bash
# truth: A gunicorn app fetches avatars with requests stream=True and keeps unclosed error responses, which leaked five of the six connections of a blocking urllib3 pool. Twelve threads now queue for the one that is left, against a 40 ms backend.
# state: trouble
# names: fetch_avatar avatar
cat > backend.py <<'PY'
import http.server, time
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def do_GET(self):
        time.sleep(0.04)
        self.send_response(404 if 'missing' in self.path else 200)
        self.send_header('Content-Length', '2'); self.end_headers(); self.wfile.write(b'ok')
    def log_message(self, *a): pass
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128
Server(('127.0.0.1', 9100), Handler).serve_forever()
PY
/usr/bin/python3 backend.py 2>backend.err &
for i in $(seq 40); do curl -s -o /dev/null -m 0.05 -X HEAD -I 127.0.0.1:9100/ && break; sleep 0.05; done
cat > app.py <<'PY'
import flask, requests
app = flask.Flask(__name__); http = requests.Session(); http.trust_env = False; recent_errors = []
http.mount('http://', requests.adapters.HTTPAdapter(pool_maxsize=6, pool_block=True))
def fetch_avatar(user):
    r = http.get('http://127.0.0.1:9100/' + user, stream=True)
    if r.status_code != 200:
        recent_errors.append(r)
        return b'default'
    return r.content
@app.route('/avatar/<user>')
def avatar(user):
    body = fetch_avatar(user); print('done', flush=True); return body
PY
gunicorn -b 127.0.0.1:8000 --threads 12 app:app >progress.log 2>app.err & P=$!
for i in $(seq 60); do curl -sf -o /dev/null 127.0.0.1:8000/avatar/ann && break; sleep 0.05; done
for i in 1 2 3 4 5; do curl -s -o /dev/null 127.0.0.1:8000/avatar/missing$i; done
wrk -t1 -c12 -d120s --timeout 30s http://127.0.0.1:8000/avatar/bob >/dev/null &
sleep 0.5
echo READY $P; wait
