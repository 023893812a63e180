#!/usr/bin/env bash
# truth: nginx -> pre-forked Perl shop -> C++ pricing daemon on a Unix socket. The daemon's reload thread rebuilds the price table on the CPU under the write lock, most of the time, so quotes stall. Redis is fine.
# state: trouble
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
cat >pricing.cc <<'E'
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
using namespace std; using namespace chrono;
shared_mutex table_lock; map<int,long> prices;
void apply_rules(int r) { for (int i = 0; i < 5000; i++) prices[i] = (prices[i] * 31 + r) % 9973; }
void reload_prices() { unique_lock l(table_lock); auto end = steady_clock::now() + 900ms; for (int r = 0; steady_clock::now() < end; r++) apply_rules(r); }
long quote(int sku) { shared_lock l(table_lock); auto i = prices.find(sku); return i == prices.end() ? 0 : i->second; }
void serve(int c) { char b[64]; while (read(c, b, sizeof b) > 0) dprintf(c, "%ld\n", quote(7)); close(c); }
int main() {
  int s = socket(AF_UNIX, SOCK_STREAM, 0); sockaddr_un a{AF_UNIX}; strcpy(a.sun_path, "pricing.sock");
  bind(s, (sockaddr *)&a, sizeof a); listen(s, 64);
  thread([] { for (;;) { reload_prices(); this_thread::sleep_for(100ms); } }).detach();
  for (;;) thread(serve, accept(s, 0, 0)).detach();
}
E
g++ -std=c++17 -g -O1 -fno-inline -pthread pricing.cc -o pricingd || exit 1
cat >shop.pl <<'E'
use IO::Socket::INET; use IO::Socket::UNIX;
$SIG{PIPE} = 'IGNORE';
my $l = IO::Socket::INET->new(LocalAddr => '127.0.0.1:9001', Listen => 64, ReuseAddr => 1) or die;
sub ask { my ($s, $q) = @_; print $s "$q\r\n"; scalar <$s> }
for (1..4) { next if fork;
  my $p = IO::Socket::UNIX->new(Peer => 'pricing.sock') or die; my $r = IO::Socket::INET->new('127.0.0.1:6379') or die;
  while (my $c = $l->accept) { while (<$c>) { last if /^\r$/ } ask($r, 'INCR views'); print $c "HTTP/1.0 200 OK\r\n\r\n", ask($p, 'quote 7'); close $c }
  exit }
1 while wait > 0;
E
./pricingd & CAUSE=$!
redis-server --bind 127.0.0.1 --save '' &
port 6379; sleep .5; perl shop.pl &
port 9001; start_nginx 'location / { proxy_pass http://127.0.0.1:9001; }'
users 8 .15 http://127.0.0.1:8080/
sleep 3
echo "READY $FRONT $CAUSE" >&3
wait
