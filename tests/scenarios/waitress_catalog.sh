#!/usr/bin/env bash
# truth: A Flask app under waitress logs to stdout, a pipe that the log shipper drains at only 40 kB/s. One thread blocks in write while it holds the logging handler's lock, and the other request threads queue for that lock.
# state: trouble
# names: audit_request list_products
await_port() { for _ in $(seq 200); do ss -Hltn "sport = :$1" | grep -q . && return; sleep 0.04; done; echo "port $1 never opened" >&2; exit 1; }
cat > shipper.py <<'E'
import os, time
while os.read(0, 4096): time.sleep(0.1)
E
cat > app.py <<'E'
import logging, sys, flask, waitress
log = logging.getLogger("audit"); log.setLevel(logging.INFO); log.propagate = False
log.addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("waitress.queue").setLevel(logging.ERROR)
app = flask.Flask(__name__)
def audit_request(body):
    log.info("%s %s response=%r", flask.request.method, flask.request.path, body)
@app.route("/products")
def list_products():
    body = {"items": [{"sku": i, "name": "product %d" % i} for i in range(50)]}
    audit_request(body)
    return body
waitress.serve(app, listen="127.0.0.1:8080", threads=8)
E
mkfifo out.pipe
/usr/bin/python3 shipper.py < out.pipe &
/usr/bin/python3 app.py > out.pipe & P=$!
await_port 8080
wrk -t1 -c16 -d120s --timeout 30s http://127.0.0.1:8080/products > /dev/null &
sleep 1
echo "READY $P"
wait
