#!/usr/bin/env bash
# truth: nginx writes its access log to a pipe whose reader takes only 16 KB a second. The pipe is full, and both workers spend nearly all their time blocked writing to it.
# state: trouble
# names: -
mkfifo access.pipe
/usr/bin/python3 -c '
import os, time
fd = os.open("access.pipe", os.O_RDONLY)
while True: os.read(fd, 4096); time.sleep(0.25)' &
cat > nginx.conf <<EOF
daemon off; user root; worker_processes 2; pid $PWD/nginx.pid; events {}
http { client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
 access_log $PWD/access.pipe;
 server { listen 127.0.0.1:8080 reuseport; location / { return 200 "ok"; } } }
EOF
nginx -p "$PWD" -e "$PWD/err.log" -c "$PWD/nginx.conf" & pid=$!
for _ in $(seq 60); do (: <>/dev/tcp/127.0.0.1/8080) 2>/dev/null && break; sleep 0.05; done
wrk -t1 -c24 -d90s --timeout 30s http://127.0.0.1:8080/ > wrk.log &
sleep 1
echo "READY $pid"
wait
