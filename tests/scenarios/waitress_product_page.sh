#!/usr/bin/env bash
# truth: An error path leaks SQLAlchemy connections, kept alive by saved tracebacks. The pool is empty and all 6 waitress threads wait for a connection that nobody will return.
# state: hung
# names: load_product product_page
cat > shop.py <<'EOF'
import itertools, logging
from flask import Flask
from sqlalchemy import create_engine, text
from sqlalchemy.pool import QueuePool
from waitress import serve
logging.disable(logging.WARNING)
engine = create_engine("sqlite:///shop.db", poolclass=QueuePool, pool_size=3, max_overflow=2, pool_timeout=90, connect_args={"check_same_thread": False})
app = Flask(__name__); ids = itertools.count(1); recent_errors = []
def load_product(n):
    conn = engine.connect()
    price = conn.execute(text("select :n * 3"), {"n": n}).scalar()
    if n % 6 == 0: raise LookupError(n)
    conn.close()
    return price
@app.route("/")
def product_page():
    try: return str(load_product(next(ids)))
    except LookupError as e:
        recent_errors.append(e)
        return "discontinued"
serve(app, host="127.0.0.1", port=8080, threads=6)
EOF
/usr/bin/python3 shop.py & pid=$!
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
        time.sleep(0.01)
for _ in range(10): threading.Thread(target=client).start()
EOF
/usr/bin/python3 load.py > progress.log 2>&1 &
sleep 1
echo "READY $pid"
wait
