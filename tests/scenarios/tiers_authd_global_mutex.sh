#!/usr/bin/env bash
# truth: The uwsgi workers ask a C++ auth daemon over a Unix socket. The daemon holds its one user-table mutex while it stretches each password (about 80 ms of CPU), so logins run one at a time and everything queues behind them.
# state: trouble
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >authd.cc <<'EOF'
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <cstring>
#include <ctime>
#include <mutex>
#include <thread>
std::mutex user_table_mutex, stats_mutex;
volatile unsigned long digest; long served;
void stretch_password() { for (long i = 0; i < ROUNDS; i++) digest = digest * 6364136223846793005UL + i; }
void verify_credentials() { std::lock_guard<std::mutex> g(user_table_mutex); stretch_password(); }
void serve_client(int fd) {
  char b[128];
  while (read(fd, b, sizeof b) > 0) {
    verify_credentials();
    { std::lock_guard<std::mutex> g(stats_mutex); served++; }
    send(fd, "OK\n", 3, MSG_NOSIGNAL);
  }
  close(fd);
}
void reset_stats() { for (;;) { sleep(2); std::lock_guard<std::mutex> g(stats_mutex); served = 0; } }
int main() {
  int s = socket(AF_UNIX, SOCK_STREAM, 0); sockaddr_un a{AF_UNIX}; strcpy(a.sun_path, "authd.sock");
  if (bind(s, (sockaddr *)&a, sizeof a) || listen(s, 64)) return 1;
  std::thread(reset_stats).detach();
  for (;;) std::thread(serve_client, accept(s, 0, 0)).detach();
}
EOF
g++ -O1 -g -fno-inline -DROUNDS=50000000 -pthread authd.cc -o authd
./authd & CAUSE=$!
cat >login.py <<'EOF'
import flask, socket
app = flask.Flask(__name__)
def check_password(user):
    with socket.socket(socket.AF_UNIX) as s:
        s.connect('authd.sock'); s.sendall(b'AUTH %s\n' % user)
        return s.recv(16) == b'OK\n'
@app.route('/login')
def login():
    return {'ok': check_password(b'alice')}
EOF
cat >docs.py <<'EOF'
def application(env, start):
    start('200 OK', []); return [b'help']
EOF
uwsgi --plugin python3 --master --processes 2 --threads 4 --socket 127.0.0.1:3031 --wsgi-file login.py --callable app --disable-logging &
gunicorn -b 127.0.0.1:8001 docs &
port 3031; port 8001
LOCATIONS='location /docs { proxy_pass http://127.0.0.1:8001; } location / { include uwsgi_params; uwsgi_pass 127.0.0.1:3031; }'
cat >nginx.conf <<EOF
daemon off; worker_processes 2; pid nginx.pid; error_log nginx.err;
events {}
http {
  access_log off; proxy_read_timeout 300; uwsgi_read_timeout 300;
  client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;
  $UPSTREAMS
  server { listen 127.0.0.1:8080; $LOCATIONS }
}
EOF
nginx -p "$PWD" -e nginx.err -c nginx.conf & FRONT=$!
port 8080
users 10 .1 http://127.0.0.1:8080/login
users 2 .4 http://127.0.0.1:8080/docs
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
