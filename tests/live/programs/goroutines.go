// Scenes for the list of goroutines. Each begins at a line of input, and prints one when it has been
// played. Those that hang stay as they are after that.
package main

import (
	"bufio"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const clients, slots, holdTime, playTime = 20, 2, 10 * time.Millisecond, 2 * time.Second

var waited int64

func timed(began time.Time) { atomic.AddInt64(&waited, int64(time.Since(began))) }

func crowd(serve func(), length time.Duration) {
	var group sync.WaitGroup
	end := time.Now().Add(length)
	for i := 0; i < clients; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for time.Now().Before(end) {
				serve()
				time.Sleep(time.Millisecond)
			}
		}()
	}
	group.Wait()
}

var permits = make(chan struct{}, slots)

func usePermit() {
	began := time.Now()
	permits <- struct{}{} // the permit is awaited here
	timed(began)
	time.Sleep(holdTime)
	<-permits
}

// This shows as a pool only once a list finds a client between two calls, as one in ten does.
const vacancyTime = 4 * playTime

var vacancy, vacant = sync.NewCond(new(sync.Mutex)), slots

func useVacancy() {
	began := time.Now()
	vacancy.L.Lock()
	for vacant == 0 {
		vacancy.Wait()
	}
	vacant--
	vacancy.L.Unlock()
	timed(began)
	time.Sleep(holdTime)
	vacancy.L.Lock()
	vacant++
	vacancy.L.Unlock()
	vacancy.Signal()
}

type slowDriver struct{ driver.Conn }

func (slowDriver) Open(string) (driver.Conn, error) { return slowDriver{}, nil }
func (slowDriver) Close() error                     { return nil }
func (slowDriver) Exec(string, []driver.Value) (driver.Result, error) {
	time.Sleep(holdTime)
	return driver.ResultNoRows, nil
}

var database *sql.DB

func useDatabase() { database.Exec("") }

func playDatabase() {
	sql.Register("slow", slowDriver{})
	database, _ = sql.Open("slow", "")
	database.SetMaxOpenConns(slots)
	crowd(useDatabase, playTime)
	waited = int64(database.Stats().WaitDuration)
}

// One goroutine in each kind of wait.

func sends(c chan int)             { c <- 1 }
func sendsEmpty(c chan struct{})   { c <- struct{}{}; c <- struct{}{} }
func sendsBool(c chan bool)        { c <- true; c <- true }
func receives(c chan int)          { <-c }
func receivesTriple(c chan [3]int) { <-c }
func receivesDone(c chan struct{}) { <-c }
func receivesNil(c chan int)       { <-c }
func receivesTimer()               { <-time.After(time.Hour) }
func selectsNothing()              { select {} }
func sleeps()                      { time.Sleep(time.Hour) }
func awaitsGroup()                 { var group sync.WaitGroup; group.Add(1); group.Wait() }
func awaitsCond()                  { c := sync.NewCond(new(sync.Mutex)); c.L.Lock(); c.Wait() }
func reads(c net.Conn)             { c.Read(make([]byte, 1)) }
func writes(c net.Conn)            { c.Write(make([]byte, 32<<20)) }

func selects(out, in, other chan int) {
	select {
	case out <- 1:
	case <-in:
	case <-other:
	case <-make(chan struct{}):
	case <-time.After(time.Hour):
	}
}
func selectsSend()   { selects(make(chan int), make(chan int), nil) }
func selectsOne()    { selects(nil, make(chan int), nil) }
func selectsTwo()    { selects(nil, make(chan int), make(chan int)) }
func selectsTimers() { selects(nil, nil, nil) }

var accepted net.Conn

func parkEverywhere() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	connection, _ := net.Dial("tcp", listener.Addr().String())
	accepted, _ = listener.Accept()
	go reads(connection)
	go writes(connection)
	go sends(make(chan int))
	go sendsEmpty(make(chan struct{}, 1))
	go sendsBool(make(chan bool, 1))
	go receives(make(chan int))
	go receivesTriple(make(chan [3]int, 1))
	go receivesDone(make(chan struct{}))
	go receivesNil(nil)
	for _, wait := range []func(){receivesTimer, selectsNothing, sleeps, awaitsGroup, awaitsCond,
		selectsSend, selectsOne, selectsTwo, selectsTimers} {
		go wait()
	}
}

// Each function named holds… keeps a lock for ever. Those named freed… have let go of the same one.

type account struct {
	balance   int
	mu, other sync.Mutex
	index     sync.RWMutex
	parent    *account
}

var global sync.Mutex
var once sync.Once
var never = make(chan int)

func pause() { time.Sleep(50 * time.Millisecond) }

func holdsGlobal()             { global.Lock(); <-never; global.Unlock() }
func holdsOnce()               { <-never }
func holdsDeferred(a *account) { a.mu.Lock(); defer a.mu.Unlock(); never <- <-never }
func holdsParent(a *account)   { a.parent.mu.Lock(); <-never; a.parent.mu.Unlock() }
func holdsWriting(a *account)  { a.index.Lock(); <-never; a.index.Unlock() }
func holdsReading(a *account)  { a.index.RLock(); <-never; a.index.RUnlock() }

func holdsInLoop(all []*account) {
	for _, a := range all {
		a.mu.Lock()
		if a.balance > 0 {
			a.mu.Unlock()
			continue
		}
		<-never
		a.mu.Unlock()
	}
}

func freedGlobal()            { global.Lock(); global.Unlock(); <-never }
func freedPlainly(a *account) { a.mu.Lock(); a.mu.Unlock(); <-never; a.balance++ }
func freedForOther(a *account) {
	a.mu.Lock()
	a.other.Lock()
	a.mu.Unlock()
	<-never
	a.other.Unlock()
}
func freedByDefer(a *account)   { defer sleeps(); a.mu.Lock(); defer a.mu.Unlock(); a.balance++ }
func freedByCond(a *account)    { c := sync.NewCond(&a.mu); a.mu.Lock(); defer a.mu.Unlock(); c.Wait() }
func freedByCallee(a *account)  { a.mu.Lock(); unlock(a); <-never; a.balance++ }
func freedByOther(a *account)   { a.mu.Lock(); go unlock(a); <-never; a.balance++ }
func freedMeanwhile(a *account) { a.mu.Lock(); defer a.mu.Unlock(); waitUnlocked(a) }
func freedByLocker(a *account)  { a.mu.Lock(); unlockAny(&a.mu); <-never; a.balance++ }

//go:noinline
func unlock(a *account) { a.mu.Unlock() }

//go:noinline
func unlockAny(lock sync.Locker) { lock.Unlock() }

//go:noinline
func waitUnlocked(a *account) { a.mu.Unlock(); <-never; a.mu.Lock() }

func wantsGlobal()             { global.Lock() }
func wantsOnce()               { once.Do(holdsOnce) }
func wantsDeferred(a *account) { a.mu.Lock() }
func wantsParent(a *account)   { a.mu.Lock() }
func wantsInLoop(a *account)   { a.mu.Lock() }
func wantsWriting(a *account)  { a.index.RLock() }
func wantsReading(a *account)  { a.index.Lock() }
func wantsLeaked(a *account)   { a.mu.Lock() }

func holdEverything() {
	var a [6]account
	go freedGlobal()
	for _, free := range []func(*account){freedPlainly, freedForOther, freedByDefer, freedByCond,
		freedByCallee, freedByOther, freedMeanwhile, freedByLocker} {
		go free(&a[5])
	}
	pause()
	a[5].mu.Lock()
	go holdsGlobal()
	go wantsOnce()
	go holdsDeferred(&a[0])
	go holdsParent(&account{parent: &a[1]})
	go holdsInLoop([]*account{{balance: 1}, &a[2]})
	go holdsWriting(&a[3])
	go holdsReading(&a[4])
	pause()
	go wantsGlobal()
	go wantsOnce()
	for i, want := range []func(*account){wantsDeferred, wantsParent, wantsInLoop, wantsWriting,
		wantsReading, wantsLeaked} {
		go want(&a[i])
	}
}

func transfer(from, to *account) {
	from.mu.Lock()
	pause()
	to.mu.Lock()
	from.balance, to.balance = from.balance-1, to.balance+1
	to.mu.Unlock()
	from.mu.Unlock()
}

func pay(a, b *account)    { transfer(a, b) }
func refund(a, b *account) { transfer(b, a) }
func queue(a, b *account)  { transfer(a, b) }

func deadlock() {
	a, b := new(account), new(account)
	go pay(a, b)
	go refund(a, b)
	go queue(new(account), a)
	pause()
	go queue(a, b)
}

func main() {
	if len(os.Args) > 2 {
		// The scenes order their goroutines by brief pauses, so none may queue behind these.
		var started sync.WaitGroup
		for i := 0; i < 100000; i++ {
			started.Add(1)
			go func() { started.Done(); sleeps() }()
		}
		started.Wait()
		runtime.GC()
	}
	fmt.Println("ready")
	input := bufio.NewReader(os.Stdin)
	input.ReadLine()
	map[string]func(){
		"permit":   func() { crowd(usePermit, playTime) },
		"cond":     func() { crowd(useVacancy, vacancyTime) },
		"sql":      playDatabase,
		"waits":    parkEverywhere,
		"holds":    holdEverything,
		"deadlock": deadlock,
		"all":      func() { parkEverywhere(); holdEverything(); deadlock() },
	}[os.Args[1]]()
	pause()
	fmt.Printf("wait_ns=%d\n", waited)
	input.ReadLine()
}
