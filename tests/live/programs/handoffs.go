// Pairs of goroutines hand a mutex over for so many seconds, and count how often. Each hand-off is
// exactly one wait, as the holder lets go only once the mutex shows a waiter. Other threads spin,
// so that the kernel preempts all of them often.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	pairs = 24
	// A mutex's first word counts its waiters from this bit up.
	waiterShift = 3
)

var (
	handed [pairs]sync.Mutex
	waits  atomic.Int64
	isDone atomic.Bool
)

func take(lock *sync.Mutex, turns chan bool) {
	for range turns {
		lock.Lock()
		lock.Unlock()
		turns <- true
	}
}

func give(lock *sync.Mutex, finished chan bool) {
	turns := make(chan bool)
	go take(lock, turns)
	for !isDone.Load() {
		lock.Lock()
		turns <- true
		for atomic.LoadInt32((*int32)(unsafe.Pointer(lock)))>>waiterShift == 0 {
			runtime.Gosched()
		}
		lock.Unlock()
		<-turns
		waits.Add(1)
	}
	finished <- true
}

func main() {
	seconds, _ := strconv.Atoi(os.Args[1])
	finished := make(chan bool)
	runtime.GOMAXPROCS(2 * pairs)
	// The probes are placed a moment after the program has begun.
	time.Sleep(10 * time.Second)
	for i := range handed {
		go give(&handed[i], finished)
	}
	time.Sleep(time.Duration(seconds) * time.Second)
	isDone.Store(true)
	for range handed {
		<-finished
	}
	fmt.Println("waits", waits.Load())
}
