#!/usr/bin/env bash
# truth: nginx with two workers, accept_mutex, a shared rate-limit zone and an aio thread pool serves about ten small requests a second. Nearly all of its threads are idle.
# state: healthy
# names: -
mkdir www; head -c 40000 /dev/urandom > www/app.js
cat > nginx.conf <<C
user root; daemon off; worker_processes 2; pid $PWD/nginx.pid; thread_pool default threads=8; events { accept_mutex on; }
http { access_log $PWD/progress.log; client_body_temp_path t1; fastcgi_temp_path t2; proxy_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;
 limit_req_zone \$binary_remote_addr zone=ip:1m rate=1000r/s;
 server { listen 127.0.0.1:8000; root $PWD/www; aio threads; limit_req zone=ip burst=100 nodelay; } }
C
nginx -p "$PWD" -e app.err -c nginx.conf & P=$!
while :; do curl -s -o /dev/null 127.0.0.1:8000/app.js; sleep 0.1; done &
sleep 0.8
echo READY $P; wait
