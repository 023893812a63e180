#!/bin/bash
# truth: 300 tenant goroutines wait on their mailboxes, 8 exporters on a sync.Cond for work, and main on a WaitGroup. About 200 requests a second pass through one tenant's mailbox and are answered at once. Nothing is held up.
# state: healthy
# names: -
cat > metering.go <<'EOF'
package main

import ("fmt"; "log"; "net/http"; "strconv"; "sync")

type Tenant struct{ mailbox chan chan int }

var (
	tenants []*Tenant
	exportReady = sync.NewCond(new(sync.Mutex))
	exports []int
)

func (t *Tenant) run() {
	used := 0
	for reply := range t.mailbox {
		used++
		reply <- used
		if used%1000 == 0 {
			exportReady.L.Lock()
			exports = append(exports, used)
			exportReady.L.Unlock()
			exportReady.Signal()
		}
	}
}

func exportUsage() {
	for {
		exportReady.L.Lock()
		for len(exports) == 0 { exportReady.Wait() }
		used := exports[0]
		exports = exports[1:]
		exportReady.L.Unlock()
		log.Println("exported", used)
	}
}

func recordUsage(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.ParseUint(r.URL.Query().Get("tenant"), 10, 16)
	reply := make(chan int)
	tenants[int(id)%len(tenants)].mailbox <- reply
	fmt.Fprintln(w, <-reply)
}

func main() {
	var wg sync.WaitGroup
	start := func(f func()) { wg.Add(1); go func() { defer wg.Done(); f() }() }
	for i := 0; i < 300; i++ {
		t := &Tenant{make(chan chan int)}
		tenants = append(tenants, t)
		start(t.run)
	}
	for i := 0; i < 8; i++ { start(exportUsage) }
	start(func() { log.Fatal(http.ListenAndServe("127.0.0.1:8100", http.HandlerFunc(recordUsage))) })
	wg.Wait()
}
EOF
echo 'function delay() return math.random(20, 80) end' > pace.lua
GOCACHE=$PWD/cache go build -o metering metering.go || exit 1
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
./metering 2>app.log & pid=$!
for _ in {1..50}; do curl -sf -m 1 -o /dev/null 127.0.0.1:8100 && break; sleep 0.1; done
wrk -t1 -c10 -d600s -s pace.lua 'http://127.0.0.1:8100/?tenant=7' >/dev/null &
sleep 1
echo "READY $pid"
wait
