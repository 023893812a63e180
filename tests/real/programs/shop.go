// Usage: shop channel|mutex. Goroutines share one channel, or one sync.Mutex.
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

func main() {
	work := map[string]func(){"channel": passOrders, "mutex": updateTable}[os.Args[1]]
	for i := 0; i < 8; i++ {
		go work()
	}
	time.Sleep(time.Second)
}
