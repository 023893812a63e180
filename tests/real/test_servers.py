"""Debian's memcached and RocksDB, as they are shipped: stripped, and without frame pointers."""

import concurrent.futures
import json
import socket
import threading
import time
from pathlib import Path

from answers import holder, trace, waiter
from harness import TIMEOUT_S, lockprof, started

WRITE_QUEUE = "condvar in rocksdb::WriteThread::BlockingAwaitState("
CLIENTS = 8
BATCH = b"incr hits 1 noreply\r\n" * 5000 + b"version\r\n"


def count_hits(port, stop):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_S) as server:
        replies = server.makefile("rb")
        server.sendall(b"add hits 0 0 1 noreply\r\n0\r\n")
        while not stop.is_set():
            server.sendall(BATCH)
            assert replies.readline().startswith(b"VERSION")


def await_port(server, path: Path):
    """memcached picks a free port, and names it in a file."""
    deadline = time.monotonic() + TIMEOUT_S
    while not path.exists():
        assert server.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    return int(path.read_text().split()[-1])


def test_memcached_on_one_key(tmp_path):
    ports, stop = tmp_path / "ports", threading.Event()
    with started(["env", f"MEMCACHED_PORT_FILENAME={ports}", "memcached", "-u", "root", "-l",
                  "127.0.0.1", "-p", "-1", "-U", "0", "-t", str(CLIENTS)]) as server, \
            concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        port = await_port(server, ports)
        clients = [pool.submit(count_hits, port, stop) for _ in range(CLIENTS)]
        try:
            report = json.loads(lockprof("--json", "-p", str(server.pid), "-d", "2")[0])
        finally:
            stop.set()
        for client in clients:
            client.result()
    lock = report["locks"][0]
    assert lock["type"] == "pthread_mutex"
    assert lock["name"].startswith("mutex in memcached+0x")
    assert waiter(lock, "event_base_loop") == "event_base_loop"
    assert holder(lock, "pthread_mutex_unlock") == "pthread_mutex_unlock"


def fill(folder, *options):
    return trace("db_bench", f"--db={folder}", "--benchmarks=fillrandom", "--threads=8",
                 "--duration=1", "--stats_interval=1000000000", options=options)


def test_rocksdb_write_queue_is_one_lock_with_as_lock(tmp_path):
    lock = fill(tmp_path, "--as-lock", "BlockingAwaitState")["locks"][0]
    assert lock["type"] == "condvar"
    assert lock["name"].startswith(WRITE_QUEUE)
    assert waiter(lock, "WriteThread::AwaitState") == "WriteThread::AwaitState"
    assert holder(lock, "WriteThread::SetState") == "WriteThread::SetState"


def test_rocksdb_waits_are_not_named_after_its_wrappers(tmp_path):
    report = fill(tmp_path)
    names = [wait["name"] for wait in report["locks"] + report["idle_waits"]]
    assert any(name.startswith(WRITE_QUEUE) for name in names)
    assert not [name for name in names if "rocksdb::port::" in name]
