#!/bin/bash
# truth: reload holds the flag store's RWMutex for writing while it downloads the flags, which takes 700 ms of every second. All requests stall in Enabled meanwhile.
# state: trouble
# names: Enabled reload downloadFlags
cat > storefront.go <<'EOF'
package main

import ("encoding/json"; "fmt"; "log"; "net/http"; "sync"; "time")

type FlagStore struct { mu sync.RWMutex; flags map[string]bool }

func downloadFlags() (flags map[string]bool, err error) {
	resp, err := http.Get("http://127.0.0.1:8101/flags")
	if err != nil { return nil, err }
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&flags)
	return
}

func (s *FlagStore) reload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if flags, err := downloadFlags(); err == nil { s.flags = flags }
}

func (s *FlagStore) Enabled(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.flags[name]
}

func main() {
	store := &FlagStore{}
	go func() { for range time.Tick(time.Second) { store.reload() } }()
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "new cart:", store.Enabled("new_cart"))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8100", nil))
}
EOF
cat > flags.js <<'EOF'
require('http').createServer((req, res) => setTimeout(() => res.end('{"new_cart":true}'), 700)).listen(8101, '127.0.0.1');
EOF
echo 'function delay() return 20 end' > pace.lua
GOCACHE=$PWD/cache go build -o storefront storefront.go || exit 1
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
node flags.js &
./storefront & pid=$!
for _ in {1..50}; do curl -sf -m 1 -o /dev/null 127.0.0.1:8100 && break; sleep 0.1; done
wrk -t1 -c24 -d600s -s pace.lua http://127.0.0.1:8100/ >/dev/null &
sleep 2
echo "READY $pid"
wait
