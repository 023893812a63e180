#!/usr/bin/env bash
# truth: A threaded C login server logs under a mutex to a Unix datagram socket, whose queue is full. The syslog relay is blocked forwarding over TCP to a collector that was stopped with SIGSTOP and never continued. A chatty job that logs to the same relay is a fellow victim.
# state: hung
# names: -
exec 3>&1 >scenario.log 2>&1 </dev/null
export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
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
cat >collector.pl <<'E'
use IO::Socket::INET;
my $l = IO::Socket::INET->new(LocalAddr => '127.0.0.1:5140', Listen => 5) or die;
while (my $c = $l->accept) { 1 while sysread $c, my $b, 65536 }
E
cat >relay.py <<'E'
import socket
up = socket.socket(); up.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384); up.connect(('127.0.0.1', 5140))
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); log.bind('log.sock')
def forward(m): up.sendall(m + b'\n')
while True: forward(log.recv(8192))
E
cat >logind.c <<'E'
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>
int lfd, logfd; pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
void audit_log(char *m, int n) { pthread_mutex_lock(&log_lock); send(logfd, m, n, 0); pthread_mutex_unlock(&log_lock); }
void handle_login(int c) { char b[2048]; int n = read(c, b, sizeof b); if (n > 0) { audit_log(b, n); char *r = "HTTP/1.0 200 OK\r\n\r\nok"; send(c, r, strlen(r), MSG_NOSIGNAL); } close(c); }
void *worker(void *p) { for (;;) handle_login(accept(lfd, 0, 0)); }
int main() {
  struct sockaddr_un u = {AF_UNIX, "log.sock"}; logfd = socket(AF_UNIX, SOCK_DGRAM, 0); if (connect(logfd, (void *)&u, sizeof u)) return 1;
  struct sockaddr_in a = {AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}}; lfd = socket(AF_INET, SOCK_STREAM, 0); bind(lfd, (void *)&a, sizeof a); listen(lfd, 64);
  pthread_t t; for (int i = 0; i < 5; i++) pthread_create(&t, 0, worker, 0);
  for (;;) sleep(5);
}
E
gcc -g -O1 -fno-inline -pthread logind.c -o authd || exit 1
perl collector.pl & CAUSE=$!
port 5140; /usr/bin/python3 relay.py &
for _ in $(seq 50); do [ -S log.sock ] && break; sleep .1; done
./authd & FRONT=$!
port 8080; users 8 .2 http://127.0.0.1:8080/login
perl -e '$|=1; while (1) { print "indexed ", "x" x 900, "\n"; select undef,undef,undef,.002 }' | logger -d -u log.sock -t indexer &
sleep 1; kill -STOP $CAUSE
sleep 5
echo "READY $FRONT $CAUSE" >&3
wait
