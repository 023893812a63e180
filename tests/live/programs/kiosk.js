// Usage: node kiosk.js SCENE. It prints "ready", and then each wait that it measures, as
// "waited FROM TO" in seconds of CLOCK_MONOTONIC. The tests rely on the functions' line numbers.
const crypto = require("crypto"), fs = require("fs"), http = require("http");
const { Worker, isMainThread, workerData } = require("worker_threads");

const now = () => Number(process.hrtime.bigint()) / 1e9;
const waited = (from) => fs.writeSync(1, `waited ${from} ${now()}\n`);

function compute(seconds) {
  for (const end = now() + seconds; now() < end; );
}

function takeTill(word) {
  const from = now();
  while (Atomics.compareExchange(word, 0, 0, 1)) Atomics.wait(word, 0, 1);
  waited(from);
}

function countTill(word) {
  takeTill(word);
  compute(0.01);
  Atomics.store(word, 0, 0);
  Atomics.notify(word, 0, 1);
}

function rest(word) {
  Atomics.wait(word, 1, 0, 2);
}

function printReceipts() {
  for (const end = now() + 0.2; now() < end; ) JSON.parse(JSON.stringify({ sold: [1, 2, 3] }));
}

function blink() {
  const due = now() + 0.005;
  setTimeout(function onBlink() { waited(due); blink(); }, 5);
}

// Opening a FIFO keeps a thread of the pool without using a CPU, so a stat's time is all queueing.
function fillPool(fifo) {
  for (let i = 0; i < 4; i++) fs.open(fifo, "r", (_, fd) => fs.closeSync(fd));
  for (let i = 0, from = now(); i < 10; i++) fs.stat(".", () => waited(from));
}

const scenes = {
  lock() {
    const word = new Int32Array(new SharedArrayBuffer(8));
    for (let i = 0; i < 3; i++) new Worker(__filename, { workerData: word });
  },
  loop() {
    setInterval(printReceipts, 250);
    for (let i = 0; i < 10; i++) blink();
  },
  pool(fifo) {
    (function cycle() {
      fillPool(fifo);
      setTimeout(() => {
        const writer = fs.openSync(fifo, "r+");
        setTimeout(() => { fs.closeSync(writer); cycle(); }, 50);
      }, 230);
    })();
  },
  stuck(fifo, stats) {
    for (let i = 0; i < 4; i++) fs.open(fifo, "r", () => {});
    for (let i = 0; i < stats; i++) fs.stat(".", () => {});
    crypto.pbkdf2("pin", "salt", 1, 8, "sha1", () => {});
    setTimeout(printReceipts, 20);
    setTimeout(() => {}, 30);
    setTimeout(blink, 30);
    setTimeout(rest, 1e6);
    setImmediate(function sleep() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); });
  },
  idle() {
    http.createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    fs.stat(".", () => {});
    setInterval(() => {}, 100);
  },
};

if (isMainThread) {
  scenes[process.argv[2]](...process.argv.slice(3));
  fs.writeSync(1, "ready\n");
} else {
  for (;;) { countTill(workerData); rest(workerData); }
}
