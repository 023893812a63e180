#!/bin/bash
# truth: fetchRate returns early on a 404 without closing the response body, so the 4 connections that http.Transport allows per host have leaked. Every quote now waits for a connection for good; the rates server is idle.
# state: hung
# names: fetchRate handleQuote
cat > quotes.go <<'EOF'
package main

import ("fmt"; "io"; "log"; "net/http")

var client = &http.Client{Transport: &http.Transport{MaxConnsPerHost: 4}}

func fetchRate(currency string) ([]byte, error) {
	resp, err := client.Get("http://127.0.0.1:8101/" + currency)
	if err != nil { return nil, err }
	if resp.StatusCode != 200 { return nil, fmt.Errorf("rates: %s", resp.Status) }
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func handleQuote(w http.ResponseWriter, r *http.Request) {
	rate, err := fetchRate(r.URL.Query().Get("c"))
	if err != nil { http.Error(w, err.Error(), 502); return }
	w.Write(rate)
}

func main() {
	http.HandleFunc("/quote", handleQuote)
	log.Fatal(http.ListenAndServe("127.0.0.1:8100", nil))
}
EOF
cat > rates.js <<'EOF'
const server = require('http').createServer((req, res) => {
  if (req.url === '/EUR') return res.end('1.08\n');
  res.statusCode = 404;
  res.end('unknown currency\n');
});
server.keepAliveTimeout = 0;
server.listen(8101, '127.0.0.1');
EOF
GOCACHE=$PWD/cache go build -o quotes quotes.go || exit 1
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
node rates.js &
./quotes & pid=$!
for _ in {1..50}; do curl -sf -m 1 -o /dev/null '127.0.0.1:8100/quote?c=EUR' && break; sleep 0.1; done
for _ in {1..4}; do curl -s -m 1 -o /dev/null '127.0.0.1:8100/quote?c=XXX'; done
wrk -t1 -c18 -d600s --timeout 600s 'http://127.0.0.1:8100/quote?c=EUR' >/dev/null &
sleep 1
echo "READY $pid"
wait
