// Sleeps for two seconds. It has no mutex, and so no probes that would take time to remove.
package main

import "syscall"

func main() {
	left := syscall.Timespec{Sec: 2}
	for syscall.Nanosleep(&left, &left) != nil {
	}
}
