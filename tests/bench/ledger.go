// Work for the benchmarks, as in work.c: eight goroutines that wait for one sync.Mutex.
package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

var (
	lock     sync.Mutex
	entries  int64
	checksum int64
)

func compute(steps int64) {
	hash := atomic.LoadInt64(&checksum)
	for i := int64(0); i < steps; i++ {
		hash = hash*31 + hash>>7 + i
	}
	atomic.StoreInt64(&checksum, hash)
}

func post() {
	for {
		compute(20000)
		lock.Lock()
		compute(20000)
		atomic.AddInt64(&entries, 1)
		lock.Unlock()
	}
}

func main() {
	for i := 0; i < 8; i++ {
		go post()
	}
	for millis := 0; ; {
		if _, err := fmt.Scan(&millis); err != nil {
			return
		}
		before, began := atomic.LoadInt64(&entries), time.Now()
		time.Sleep(time.Duration(millis) * time.Millisecond)
		fmt.Println(float64(atomic.LoadInt64(&entries)-before) / time.Since(began).Seconds())
	}
}
