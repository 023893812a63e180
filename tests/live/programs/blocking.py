"""Blocks in one way after another, each in a thread named for it. The folder must be on a disk."""

import ctypes
import mmap
import os
import select
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable

PAUSE_S = 0.1
FILE_BYTES = 1 << 20


def start(work: Callable[[], object], name: str) -> threading.Thread:
    def run() -> None:
        Path("/proc/thread-self/comm").write_text(name)
        work()

    thread = threading.Thread(target=run)
    thread.start()
    return thread


def client() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as near, listener.accept()[0] as far:
        def reply() -> None:
            time.sleep(PAUSE_S)
            far.send(b"x")

        server = start(reply, "server")
        near.recv(1)
        server.join()


def compute() -> None:
    until = time.monotonic() + PAUSE_S
    while time.monotonic() < until:
        pass


def rivals() -> None:
    for thread in [start(compute, "rival") for _ in range(2)]:
        thread.join()


def pager() -> None:
    with tempfile.TemporaryFile(dir=".") as file:
        os.write(file.fileno(), os.urandom(FILE_BYTES))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(file.fileno(), 0) as pages:
            pages.madvise(mmap.MADV_RANDOM)
            sum(pages[at] for at in range(0, FILE_BYTES, mmap.PAGESIZE))


def spawner() -> None:
    """The parent of a vfork is uninterruptible, killable and freezable, all at once."""
    subprocess.run(["true"], check=True)


def dozer() -> None:
    select.select([], [], [], PAUSE_S)
    select.poll().poll(PAUSE_S * 1000)


def watcher() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        select.select([listener], [], [], PAUSE_S)


def napper() -> None:
    """Its timers go off while the same CPU is busy with system calls, so they land on a task."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with subprocess.Popen(["dd", "if=/dev/zero", "of=/dev/null", "bs=1"]) as busy:
        for _ in range(300):
            ctypes.CDLL(None).usleep(500)
        busy.kill()


for step in client, rivals, pager, spawner, dozer, watcher, napper:
    start(step, step.__name__).join()
