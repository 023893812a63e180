// Usage: shop SCENE. Prints "ready", plays the scene at a line of input, and prints its waiting:
// by its own clock, and by the runtime's mutex profile. Goroutines idle in every way meanwhile.
package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	scene     = os.Args[1]
	orders    = make(chan [1 << 15]byte, 64)
	tableLock sync.Mutex
	indexLock sync.RWMutex
	auditLock sync.Mutex
	waitNs    int64
	heldNs    int64
	holds     int64
	stallNs   int64
)

func since(asked time.Time) {
	atomic.AddInt64(&waitNs, int64(time.Since(asked)))
}

func rebuild() {
	var lock sync.Locker = &tableLock
	if scene == "rwmutex" {
		lock = &indexLock
	}
	asked := time.Now()
	lock.Lock()
	defer lock.Unlock()
	since(asked)
	taken := time.Now()
	time.Sleep(10 * time.Millisecond)
	heldNs += int64(time.Since(taken))
	holds++
}

// Small enough to be inlined, which only Go's own table shows in a stripped program.
func lookUp() {
	tableLock.Lock() // the waiters wait here
}

func serve() {
	asked := time.Now()
	if scene == "rwmutex" {
		indexLock.RLock()
		since(asked)
		indexLock.RUnlock()
	} else {
		lookUp()
		since(asked)
		tableLock.Unlock()
	}
}

// The holder gives way, so nearly every acquisition parks.
func storm() {
	asked := time.Now()
	tableLock.Lock()
	since(asked)
	runtime.Gosched()
	tableLock.Unlock()
}

// One long wait, well after the probes have become too dear.
func stall() {
	time.Sleep(1200 * time.Millisecond)
	auditLock.Lock()
	time.AfterFunc(700*time.Millisecond, auditLock.Unlock)
	asked := time.Now()
	auditLock.Lock()
	stallNs = int64(time.Since(asked))
	auditLock.Unlock()
}

func gatherThrong() {
	tableLock.Lock()
	for i := 0; i < 20000; i++ {
		go serve()
	}
	time.Sleep(200 * time.Millisecond)
}

// The runtime copies each large element while it holds the channel's lock.
func passOrders() {
	var order [1 << 15]byte
	orders <- order
	order = <-orders
}

func computeAlone() {
	for begin := time.Now(); time.Since(begin) < 100*time.Microsecond; {
	}
}

func transfer() {
	tableLock.Lock()
	time.Sleep(20 * time.Millisecond)
	auditLock.Lock()
}

func audit() {
	auditLock.Lock()
	time.Sleep(20 * time.Millisecond)
	tableLock.Lock()
}

func deadlock() {
	go transfer()
	go audit()
	time.Sleep(50 * time.Millisecond)
}

// Each waits for seconds, though the lock changes hands every 50 ms.
func queueUp() {
	for i := 0; i < 200; i++ {
		go func() {
			tableLock.Lock()
			time.Sleep(50 * time.Millisecond)
			tableLock.Unlock()
		}()
	}
	time.Sleep(50 * time.Millisecond)
}

// The lock is free and its waiter is woken, but busy work has the only thread. With
// GODEBUG=asyncpreemptoff=1 it keeps that, as hundreds of busy goroutines would between them.
func crowdOut() {
	runtime.GOMAXPROCS(1)
	tableLock.Lock()
	go serve()
	time.Sleep(10 * time.Millisecond)
	tableLock.Unlock()
	for {
	}
}

func repeat(done *sync.WaitGroup, count int, step func(), pause, duration time.Duration) {
	end := time.Now().Add(duration)
	done.Add(count)
	for i := 0; i < count; i++ {
		go func() {
			for time.Now().Before(end) {
				step()
				time.Sleep(pause)
			}
			done.Done()
		}()
	}
}

func play() {
	var done sync.WaitGroup
	switch scene {
	case "storm":
		repeat(&done, 16, storm, 0, 3*time.Second)
	case "storm-and-stall":
		repeat(&done, 16, storm, 0, 3*time.Second)
		stall()
	case "throng":
		gatherThrong()
	case "endless":
		repeat(&done, 16, storm, 0, time.Hour)
	case "deadlock":
		deadlock()
	case "storm-then-deadlock":
		repeat(&done, 16, storm, 0, 250*time.Millisecond)
		done.Wait()
		deadlock()
	case "spawn":
		for i := 0; i < 100; i++ {
			exec.Command("true").Run()
		}
	case "queue":
		queueUp()
	case "crowd":
		fmt.Println() // The scene has no end to wait for.
		crowdOut()
	case "channel":
		repeat(&done, 8, passOrders, 0, time.Second)
	case "pool":
		repeat(&done, 8, computeAlone, time.Millisecond, time.Second)
	default:
		repeat(&done, 1, rebuild, time.Millisecond, time.Second)
		repeat(&done, 12, serve, time.Millisecond, time.Second)
	}
	done.Wait()
}

func idle() {
	var never sync.WaitGroup
	signal := sync.NewCond(&sync.Mutex{})
	never.Add(1)
	go never.Wait()
	go func() { <-make(chan int) }()
	go func() { signal.L.Lock(); signal.Wait() }()
}

func getStuck() {
	tableLock.Lock()
	indexLock.RLock()
	for i := 0; i < 3; i++ {
		go serve()
	}
	go indexLock.Lock()
	time.Sleep(50 * time.Millisecond)
	go indexLock.RLock()
	time.Sleep(50 * time.Millisecond)
}

func profiledNs() (totalNs float64) {
	var text strings.Builder
	var cyclesPerS, cycles, count float64
	pprof.Lookup("mutex").WriteTo(&text, 1)
	for _, line := range strings.Split(text.String(), "\n") {
		fmt.Sscanf(line, "cycles/second=%f", &cyclesPerS)
		if fields, _ := fmt.Sscanf(line, "%f %f @", &cycles, &count); fields == 2 {
			totalNs += cycles / cyclesPerS * 1e9
		}
	}
	return
}

func main() {
	input := bufio.NewReader(os.Stdin)
	if len(os.Args) > 2 {
		runtime.SetMutexProfileFraction(1)
	}
	idle()
	if scene == "stuck" {
		getStuck()
	}
	fmt.Println("ready")
	input.ReadString('\n')
	if scene == "stuck" {
		tableLock.Unlock()
	} else {
		play()
	}
	fmt.Printf("wait_ns=%d hold_ns=%.0f profile_ns=%.0f stall_ns=%d\n", atomic.LoadInt64(&waitNs),
		float64(heldNs)/float64(holds), profiledNs(), stallNs)
	input.ReadString('\n')
}
