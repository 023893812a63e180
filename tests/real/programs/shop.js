// Workers share a lock made of Atomics.wait, while libuv's pool and V8's threads idle.
const { Worker, isMainThread, workerData } = require("worker_threads");

function takeTable(word) {
  while (Atomics.compareExchange(word, 0, 0, 1)) Atomics.wait(word, 0, 1);
}

function updateTable(word) {
  takeTable(word);
  for (const end = Date.now() + 2; Date.now() < end; );
  Atomics.store(word, 0, 0);
  Atomics.notify(word, 0, 1);
}

if (isMainThread) {
  const word = new Int32Array(new SharedArrayBuffer(4));
  require("fs").stat(".", () => {});
  for (let i = 0; i < 3; i++) new Worker(__filename, { workerData: word });
} else {
  for (const end = Date.now() + 700; Date.now() < end; ) updateTable(workerData);
}
