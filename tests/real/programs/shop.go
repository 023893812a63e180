// Usage: shop channel|mutex|pool. Goroutines share one channel, one sync.Mutex, or nothing.
package main

import (
	"os"
	"sync"
	"time"
)

var orders = make(chan [1 << 15]byte, 64)
var tableLock sync.Mutex

// The runtime copies each large element while it holds the channel's lock.
func passOrders() {
	var order [1 << 15]byte
	for {
		orders <- order
		order = <-orders
	}
}

func updateTable() {
	for {
		tableLock.Lock()
		time.Sleep(2 * time.Millisecond)
		tableLock.Unlock()
	}
}

func computeAlone() {
	for {
		for begin := time.Now(); time.Since(begin) < 100*time.Microsecond; {
		}
		time.Sleep(time.Millisecond)
	}
}

func main() {
	work := map[string]func(){"channel": passOrders, "mutex": updateTable, "pool": computeAlone}[os.Args[1]]
	for i := 0; i < 8; i++ {
		go work()
	}
	time.Sleep(time.Second)
}
