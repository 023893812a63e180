#!/bin/bash
# truth: A healthy ticket service. Four goroutines mint tickets ahead of demand and are nearly always blocked sending to a full channel, by design; 60 event-stream requests stay open waiting for rare notices, and main waits on a WaitGroup. About 10 requests a second are answered at once.
# state: healthy
# names: -
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
export GOCACHE=$PWD/cache CGO_ENABLED=0
cat > main.go <<'E'
package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"
)

type Issuer struct {
	key       ed25519.PrivateKey
	stock     chan string
	mu        sync.Mutex
	listeners map[chan string]bool
}

func (s *Issuer) mintTickets() {
	for {
		nonce := make([]byte, 16)
		rand.Read(nonce)
		s.stock <- fmt.Sprintf("%x.%x", nonce, ed25519.Sign(s.key, nonce))
	}
}

func (s *Issuer) issueTicket(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, <-s.stock) }

func (s *Issuer) streamNotices(w http.ResponseWriter, r *http.Request) {
	inbox := make(chan string, 4)
	s.mu.Lock()
	s.listeners[inbox] = true
	s.mu.Unlock()
	defer func() { s.mu.Lock(); delete(s.listeners, inbox); s.mu.Unlock() }()
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		w.(http.Flusher).Flush()
		select {
		case notice := <-inbox:
			fmt.Fprintf(w, "data: %s\n\n", notice)
		case <-r.Context().Done():
			return
		}
	}
}

func (s *Issuer) announceEpochs() {
	for now := range time.Tick(30 * time.Second) {
		s.mu.Lock()
		for inbox := range s.listeners {
			select {
			case inbox <- fmt.Sprint("epoch ", now.Unix()):
			default:
			}
		}
		s.mu.Unlock()
	}
}

func main() {
	_, key, _ := ed25519.GenerateKey(nil)
	s := &Issuer{key: key, stock: make(chan string, 128), listeners: map[chan string]bool{}}
	for i := 0; i < 4; i++ {
		go s.mintTickets()
	}
	go s.announceEpochs()
	http.HandleFunc("/ticket", s.issueTicket)
	http.HandleFunc("/notices", s.streamNotices)
	http.HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, len(s.stock)) })
	var wg sync.WaitGroup
	wg.Add(1)
	go func() { defer wg.Done(); log.Print(http.ListenAndServe("127.0.0.1:8080", nil)) }()
	wg.Wait()
}
E
go build -o issuer main.go
./issuer & pid=$!
for _ in $(seq 100); do curl -sf -m 1 -o /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.2; done
wrk -t1 -c60 -d10m http://127.0.0.1:8080/notices >/dev/null &
curl -s --rate 10/s 'http://127.0.0.1:8080/ticket?n=[1-9000]' >/dev/null &
sleep 2
kill -0 "$pid"
echo "READY $pid"
wait
