#!/usr/bin/env bash
# truth: A lightly loaded pre-forking server serialises accept() with flock, as Net::Server does. Five idle children wait on the lock while one waits for a client; every request is answered at once.
# state: healthy
# names: -
cat > policyd.pl <<'EOF'
use strict; use IO::Socket::INET; use Fcntl ':flock';
my $srv = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8080', Listen => 64, ReuseAddr => 1) or die;
sub next_client { my $l = shift; flock($l, LOCK_EX); my $c = $srv->accept; flock($l, LOCK_UN); $c }
for (1 .. 6) { next if fork;
  open my $l, '>', 'accept.lock' or die;
  while (my $c = next_client($l)) { while (<$c>) { last if /^\r?$/ } print $c "HTTP/1.0 200 OK\r\n\r\nallow"; close $c }
  exit }
1 while wait > 0;
EOF
perl policyd.pl & pid=$!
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
        time.sleep(0.15)
for _ in range(1): threading.Thread(target=client).start()
EOF
/usr/bin/python3 load.py > progress.log 2>&1 &
sleep 1
echo "READY $pid"
wait
