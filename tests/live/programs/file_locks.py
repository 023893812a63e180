"""Scenes for test_file_locks.py. Each prints "ready" and stays, or prints its facts as JSON."""

import ctypes
import fcntl
import json
import multiprocessing
import os
import signal
import sqlite3
import struct
import sys
import threading
import time
from pathlib import Path

LIBC = ctypes.CDLL(None)
IPC_RMID, SETVAL, SEM_UNDO = 0, 16, 0x1000


def take(kind, path, start=0, length=0):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    if kind == "flock":
        fcntl.flock(fd, fcntl.LOCK_EX)
    else:
        fcntl.fcntl(fd, fcntl.F_OFD_SETLKW if kind == "ofd_lock" else fcntl.F_SETLKW,
                    struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0))
    return fd


def spawn(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def await_queue(path, waiters):
    inode = f":{os.stat(path).st_ino} "
    while sum("->" in line and inode in line
              for line in Path("/proc/locks").read_text().splitlines()) < waiters:
        time.sleep(0.005)


def hold(kind, path):
    take(kind, path)
    print("ready", flush=True)
    signal.pause()


def queue(kind, path):
    print("ready", flush=True)
    take(kind, path)


def cross(mine, theirs):
    take("flock", mine)
    print("ready", flush=True)
    while f":{Path(theirs).exists() and os.stat(theirs).st_ino} " not in \
            Path("/proc/locks").read_text():
        time.sleep(0.005)
    take("flock", theirs)


def quitter(path):
    """The second waiter queues behind the first, which is then killed."""
    fd = take("posix_lock", path)
    first = spawn(take, "posix_lock", path)
    await_queue(path, 1)
    spawn(take, "posix_lock", path)
    await_queue(path, 2)
    time.sleep(0.3)
    first.terminate()
    time.sleep(0.2)
    os.close(fd)
    return {"holder": os.getpid(), "quitter": first.pid}


def interrupted(path, other):
    """Half-way through a wait, a signal's handler waits for another lock."""
    def stay_queued(locked, seconds):
        await_queue(locked, 1)
        begin = time.monotonic_ns()
        time.sleep(seconds)
        return time.monotonic_ns() - begin

    fd, other_fd = take("flock", path), take("flock", other)
    handlers_fd = os.open(other, os.O_RDWR)
    signal.signal(signal.SIGUSR1, lambda *_: fcntl.flock(handlers_fd, fcntl.LOCK_EX))
    waiter = spawn(take, "flock", path)
    before_ns = stay_queued(path, 0.5)
    os.kill(waiter.pid, signal.SIGUSR1)
    stay_queued(other, 0.02)
    fcntl.flock(other_fd, fcntl.LOCK_UN)
    after_ns = stay_queued(path, 0.5)
    fcntl.flock(fd, fcntl.LOCK_UN)
    waiter.join()
    return {"wait_ns": before_ns + after_ns}


def relay(path):
    """Many short turns, each with a rest after it."""
    def take_turns():
        fd, end = os.open(path, os.O_RDWR | os.O_CREAT), time.monotonic() + 3
        while time.monotonic() < end:
            fcntl.flock(fd, fcntl.LOCK_EX)
            fcntl.flock(fd, fcntl.LOCK_UN)
            time.sleep(0.0001)

    fd = take("flock", path)
    takers = [spawn(take_turns) for _ in range(4)]
    while any(taker.is_alive() for taker in takers):
        fcntl.flock(fd, fcntl.LOCK_EX)
        time.sleep(0.0002)
        fcntl.flock(fd, fcntl.LOCK_UN)
        time.sleep(0.0001)
    return {}


def ranges(path):
    """Two holders release by exiting, each with one waiter for its own range."""
    waited = multiprocessing.Array("d", 2)

    def wait_for(index):
        began = time.monotonic()
        take("posix_lock", path, index * 100, 10)
        waited[index] = time.monotonic() - began

    def keep(index, seconds):
        take("posix_lock", path, index * 100, 10)
        if not os.fork():
            wait_for(index)
            os._exit(0)
        time.sleep(seconds)

    short, long = spawn(keep, 0, 0.3), spawn(keep, 1, 0.6)
    while not all(waited):
        time.sleep(0.05)
    return {"short": short.pid, "long": long.pid, "short_s": waited[0], "long_s": waited[1]}


def second_choice(folder):
    """It polls for lock 2, which is a wait. When lock 0 is refused, it takes lock 1 instead."""
    def assert_refused(path):
        try:
            fcntl.flock(os.open(path, os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        sys.exit(f"{path} was free")

    assert_refused(f"{folder}/2")
    began = time.monotonic()
    time.sleep(0.1)
    polled_s = time.monotonic() - began
    assert_refused(f"{folder}/0")
    take("flock", f"{folder}/1")
    time.sleep(0.1)
    return {"polled_s": polled_s}


def just_too_early(path):
    """Each time, the lock is released between the refusal and the sleep."""
    slept_s, mine = 0, os.open(path, os.O_RDWR | os.O_CREAT)
    for _ in range(10):
        other = take("flock", path)
        try:
            fcntl.flock(mine, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(other)
            began = time.monotonic()
            time.sleep(0.03)
            slept_s += time.monotonic() - began
    return {"slept_s": slept_s}


def change(semaphores, number, amount, flags=0):
    assert not LIBC.semop(semaphores, struct.pack("Hhh", number, amount, flags), 1)


def signal_consumers(undo):
    semaphores, flags = LIBC.semget(0, 1, 0o600), SEM_UNDO if undo == "undo" else 0

    def consume():
        for _ in range(20):
            change(semaphores, 0, -1, flags)

    consumers = [spawn(consume) for _ in range(2)]
    while any(consumer.is_alive() for consumer in consumers):
        time.sleep(0.01)
        change(semaphores, 0, 1)
    LIBC.semctl(semaphores, 0, IPC_RMID)
    return {}


def semaphore():
    semaphores = LIBC.semget(0, 2, 0o600)
    LIBC.semctl(semaphores, 1, SETVAL, 1)
    go, done = multiprocessing.Pipe()

    def use_briefly():
        while done.recv():
            change(semaphores, 1, -1)
            change(semaphores, 1, 1)
            done.send(True)

    spawn(use_briefly)
    for _ in range(16):
        change(semaphores, 1, -1)
        go.send(True)
        time.sleep(0.03)
        change(semaphores, 1, 1)
        go.recv()
    go.send(False)
    LIBC.semctl(semaphores, 0, IPC_RMID)
    return {"set": semaphores, "holder": os.getpid()}


def sqlite(path, journal, writers):
    """The writers' processes start first, as a connection must not cross a fork."""
    waited, begun = multiprocessing.Array("d", 2), multiprocessing.Event()

    def write(index):
        begun.wait()
        connection = sqlite3.connect(path, timeout=30, isolation_level=None)
        began = time.monotonic()
        connection.execute("begin immediate")
        waited[index] = time.monotonic() - began
        connection.execute("rollback")

    kind = threading.Thread if writers == "threads" else multiprocessing.get_context("fork").Process
    others = [kind(target=write, args=(index,)) for index in range(2)]
    for other in others:
        other.start()
    holder = sqlite3.connect(path, timeout=30, isolation_level=None)
    holder.executescript(f"pragma journal_mode={journal}; create table t(x); begin immediate")
    begun.set()
    time.sleep(1)
    holder.execute("rollback")
    for other in others:
        other.join()
    return {"holder": os.getpid(), "waited_s": sum(waited)}


SCENES = {"signal": signal_consumers, **{scene.__name__: scene for scene in (
    hold, queue, cross, quitter, interrupted, relay, ranges, second_choice, just_too_early,
    semaphore, sqlite)}}
print(json.dumps(SCENES[sys.argv[1]](*sys.argv[2:])))
