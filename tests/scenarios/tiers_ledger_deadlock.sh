#!/usr/bin/env bash
# truth: nginx passes payments to gunicorn, which calls a Java ledger. There a transfer and a refund took two account monitors in opposite order and deadlocked, and all later calls queue behind them; the Ruby rates service that is also called is fine.
# state: hung
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >Ledger.java <<'EOF'
import com.sun.net.httpserver.*;
import java.net.*;
import java.util.concurrent.*;
public class Ledger {
  static class Account { long balance = 1000000; }
  static final Account customer = new Account(), merchant = new Account();
  static void checkLimits() { try { Thread.sleep(60); } catch (InterruptedException e) {} }
  static void transfer() { synchronized (customer) { checkLimits(); synchronized (merchant) { customer.balance--; merchant.balance++; } } }
  static void refund() { synchronized (merchant) { checkLimits(); synchronized (customer) { customer.balance++; merchant.balance--; } } }
  public static void main(String[] a) throws Exception {
    HttpServer s = HttpServer.create(new InetSocketAddress("127.0.0.1", 9100), 64);
    s.createContext("/transfer", x -> { transfer(); x.sendResponseHeaders(204, -1); x.close(); });
    s.createContext("/refund", x -> { refund(); x.sendResponseHeaders(204, -1); x.close(); });
    s.setExecutor(Executors.newFixedThreadPool(12));
    Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> System.err.println("heap " + Runtime.getRuntime().freeMemory()), 1, 1, TimeUnit.SECONDS);
    s.start();
  }
}
EOF
cat >rates.rb <<'EOF'
require 'socket'
srv = TCPServer.new('127.0.0.1', 9200)
loop { Thread.new(srv.accept) { |c| nil while (l = c.gets) && l != "\r\n"; c.write("HTTP/1.0 200 OK\r\n\r\n1.08"); c.close } }
EOF
cat >payments.py <<'EOF'
import flask
from urllib.request import urlopen
app = flask.Flask(__name__)
def fetch_rate():
    return float(urlopen('http://127.0.0.1:9200/eur').read())
def post_to_ledger(kind):
    urlopen('http://127.0.0.1:9100/' + kind).read()
@app.route('/pay/<kind>')
def create_payment(kind):
    rate = fetch_rate()
    post_to_ledger(kind)
    return {'rate': rate}
EOF
java -Xmx96m Ledger.java & CAUSE=$!
ruby rates.rb &
gunicorn -b unix:pay.sock -w 2 --threads 4 -t 300 payments:app &
port 9100; port 9200
LOCATIONS="location / { proxy_pass http://unix:$PWD/pay.sock; }"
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
users 1 .5 http://127.0.0.1:9200/eur
users 8 .1 http://127.0.0.1:8080/pay/transfer
sleep 1
users 2 .1 http://127.0.0.1:8080/pay/refund
sleep 4
echo "READY $FRONT $CAUSE" >&3
wait
