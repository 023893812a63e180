#!/usr/bin/env bash
# truth: nginx -> uwsgi (Unix socket) -> Redis sessions. A Lua clean-up script in Redis never advances its SCAN cursor, so Redis spins and answers nobody (the busy threshold was raised long ago). The cache Redis is fine.
# state: hung
# names: -
exec 3>&1 >scenario.log 2>&1 </dev/null
D=$PWD; export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "no port $1"; exit 1; }
users() { # count, pause, url
  /usr/bin/python3 -c '
import sys,threading,time,random,urllib.request as u
o=u.build_opener(u.ProxyHandler({}))
def browse():
    while True:
        time.sleep(float(sys.argv[2])*random.uniform(.5,1.5))
        try: o.open(sys.argv[3],timeout=300).read()
        except Exception as e: print(sys.argv[3],e,flush=True); time.sleep(1)
for _ in range(int(sys.argv[1])): threading.Thread(target=browse).start()' "$@" &
}
start_nginx() { # locations
  cat >nginx.conf <<EOF
daemon off; worker_processes 2; pid $D/nginx.pid; error_log $D/nginx.err;
events { worker_connections 256; }
http { access_log off; client_body_temp_path $D/t1; proxy_temp_path $D/t2; fastcgi_temp_path $D/t3;
  uwsgi_temp_path $D/t4; scgi_temp_path $D/t5; proxy_read_timeout 300; uwsgi_read_timeout 300;
  server { listen 127.0.0.1:8080; $1 } }
EOF
  nginx -e "$D/nginx.err" -p "$D" -c "$D/nginx.conf" & FRONT=$!; port 8080
}
redis-server --bind 127.0.0.1 --port 6379 --save '' --busy-reply-threshold 600000 & CAUSE=$!
redis-server --bind 127.0.0.1 --port 6380 --save '' &
port 6379; port 6380
redis-cli eval "for i=1,2000 do redis.call('set','session:'..i,'x') end" 0
cat >app.py <<'E'
import socket, flask
app = flask.Flask(__name__); conns = {}
def redis_get(port, key):
    if port not in conns: conns[port] = socket.create_connection(('127.0.0.1', port))
    conns[port].sendall(b'GET %s\r\n' % key); return conns[port].recv(4096)
def load_banner(): return redis_get(6380, b'banner')
def load_session(): return redis_get(6379, b'session:7')
@app.route('/')
def home(): return load_banner() + load_session()
E
uwsgi --plugin python3 --master --processes 3 --socket "$D/app.sock" --chmod-socket=666 --wsgi-file app.py --callable app --disable-logging &
start_nginx "location / { include uwsgi_params; uwsgi_pass unix:$D/app.sock; }"
sleep 1.5; users 8 .3 http://127.0.0.1:8080/
redis-cli -p 6380 -r -1 -i 1 ping >/dev/null &
sleep 1.5
redis-cli eval "local c='0' repeat local r=redis.call('scan','0','match','tmp:*') c=r[1] for _,k in ipairs(r[2]) do redis.call('del',k) end until c=='0'" 0 &
sleep 2
echo "READY $FRONT $CAUSE" >&3
wait
