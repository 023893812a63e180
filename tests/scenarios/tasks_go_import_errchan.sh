#!/bin/bash
# truth: A batch importer's workers report bad rows on an error channel that is read only after WaitGroup.Wait. Its buffer has filled, so all 8 workers are blocked sending errors, the feeder is blocked sending rows, and the import never ends; only the progress ticker runs.
# state: hung
# names: importRows feedRows runImport
set -eu
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
trap 'exit 0' TERM INT
export GOCACHE=$PWD/cache CGO_ENABLED=0
seq 20000 | awk '{ print "sku-" $1 "," ($1 % 50 ? $1 % 90 ".99" : "n/a") }' > prices.csv
cat > main.go <<'E'
package main

import (
	"encoding/csv"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const workers = 8

var imported atomic.Int64

func feedRows(f *os.File, rows chan<- []string) {
	defer close(rows)
	in := csv.NewReader(f)
	for {
		row, err := in.Read()
		if err != nil {
			return
		}
		rows <- row
	}
}

func importRows(rows <-chan []string, errs chan<- error, out *os.File, wg *sync.WaitGroup) {
	defer wg.Done()
	for row := range rows {
		price, err := strconv.ParseFloat(row[1], 64)
		if err != nil {
			errs <- fmt.Errorf("%s: %w", row[0], err)
			continue
		}
		fmt.Fprintf(out, "%s\t%.0f\n", row[0], price*100)
		imported.Add(1)
	}
}

func reportProgress() {
	for range time.Tick(2 * time.Second) {
		log.Printf("imported %d rows", imported.Load())
	}
}

func runImport(in, out *os.File) {
	rows := make(chan []string, 64)
	errs := make(chan error, workers)
	var wg sync.WaitGroup
	go feedRows(in, rows)
	for i := 0; i < workers; i++ {
		wg.Add(1)
		go importRows(rows, errs, out, &wg)
	}
	wg.Wait()
	close(errs)
	for err := range errs {
		log.Print("skipped ", err)
	}
}

func main() {
	in, err := os.Open("prices.csv")
	if err != nil {
		log.Fatal(err)
	}
	out, err := os.Create("catalog.tsv")
	if err != nil {
		log.Fatal(err)
	}
	go reportProgress()
	runImport(in, out)
}
E
go build -o priceimport main.go
./priceimport 2>app.log & pid=$!
sleep 3
kill -0 "$pid"
echo "READY $pid"
wait
