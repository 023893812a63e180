#!/usr/bin/env bash
# truth: A token cache compares seconds with milliseconds, so every job refreshes the token, a 150 ms HTTP call, while holding the cache's Mutex. The 8 worker threads run one at a time.
# state: trouble
# names: -
cat > backend.py <<'E'
import sys, time, http.server as h
class H(h.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(sys.argv[2]))
        self.send_response(200); self.send_header("Content-Length", "2"); self.end_headers()
        self.wfile.write(b"ok")
    def log_message(self, *a): pass
h.ThreadingHTTPServer.request_queue_size = 128
h.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), H).serve_forever()
E
await_port() { for _ in $(seq 200); do ss -Hltn "sport = :$1" | grep -q . && return; sleep 0.04; done; echo "port $1 never opened" >&2; exit 1; }
/usr/bin/python3 backend.py 9000 0.15 &
cat > mailer.rb <<'E'
require 'net/http'
class TokenCache
  def initialize; @lock = Mutex.new; @expires = 0; end
  def refresh; @token = Net::HTTP.get(URI('http://127.0.0.1:9000/token')); @expires = Time.now.to_i + 3600; end
  def access_token; @lock.synchronize { refresh if Time.now.to_f * 1000 > @expires; @token }; end
end
TOKENS = TokenCache.new
def deliver_mail(id); File.write('outbox', "#{id} #{TOKENS.access_token}\n", mode: 'a'); sleep 0.005; end
jobs = Queue.new
20_000.times { |i| jobs << i }
8.times.map { Thread.new { loop { deliver_mail(jobs.pop) } } }.each(&:join)
E
await_port 9000
ruby mailer.rb & P=$!
sleep 1
echo "READY $P"
wait
