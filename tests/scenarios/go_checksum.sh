#!/usr/bin/env bash
# truth: A Go program checksums blocks on two workers and is purely CPU-bound. It takes a mutex briefly once per block, and the runtime's spare threads sleep on futexes.
# state: busy
# names: -
cat > main.go <<'E'
package main

import (
	"hash/crc64"
	"sync"
)

var mu sync.Mutex
var index = map[int]uint64{}

func recordChecksum(id int, sum uint64) { mu.Lock(); index[id%1024] = sum; mu.Unlock() }
func checksumBlocks(wg *sync.WaitGroup) {
	defer wg.Done()
	table := crc64.MakeTable(crc64.ECMA)
	for id := 0; ; id++ {
		block := make([]byte, 4<<20)
		for i := range block {
			block[i] = byte(i*31 + id)
		}
		recordChecksum(id, crc64.Checksum(block, table))
	}
}

var readCache = make([]byte, 128<<20)

func main() {
	var wg sync.WaitGroup
	readCache[0] = 1
	wg.Add(2)
	go checksumBlocks(&wg)
	go checksumBlocks(&wg)
	wg.Wait()
}
E
GOCACHE=$PWD/cache GOPATH=$PWD/gopath CGO_ENABLED=${CGO_ENABLED:-1} go build -o checksum main.go || exit 1
./checksum & P=$!
sleep 0.4
echo "READY $P"
wait
