#!/usr/bin/env bash
# truth: A Ruby deploy API runs deploy.sh, which waits in flock. An earlier deploy, long exited, started a metrics agent that inherited the locked descriptor and still holds it. Another agent is innocent.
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
cat >agent.py <<'E'
import sys, time
def report_load(): open(sys.argv[1], 'w').write(open('/proc/loadavg').read())
while True: report_load(); time.sleep(2)
E
cat >deploy.sh <<'E'
exec 9>deploy.lock
flock 9
date >>releases
if [ ! -e agent.pid ]; then /usr/bin/python3 agent.py app.metrics >/dev/null 2>&1 & echo $! >agent.pid; fi
echo deployed
E
cat >api.rb <<'E'
require 'socket'
def run_deploy = IO.popen(%w[bash deploy.sh], &:read)
def serve(c)
  nil while (l = c.gets) && l != "\r\n"
  c.write "HTTP/1.0 200 OK\r\n\r\n#{run_deploy}"
ensure c.close
end
Thread.new { loop { File.write('heartbeat', Time.now.to_s); sleep 1 } }
s = TCPServer.new('127.0.0.1', 8080)
loop { Thread.new(s.accept) { |c| serve(c) } }
E
/usr/bin/python3 agent.py host.metrics &
bash deploy.sh; CAUSE=$(cat agent.pid)
ruby api.rb & FRONT=$!
port 8080; users 4 .5 http://127.0.0.1:8080/
sleep 3
echo "READY $FRONT $CAUSE" >&3
wait
