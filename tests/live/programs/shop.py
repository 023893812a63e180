"""Usage: shop.py SCENE. Prints "ready", plays the scene at a line of input, and prints its waiting.

Threads idle in every way meanwhile. Any Python from 3.9 runs this.
"""

import asyncio
import concurrent.futures
import ctypes
import faulthandler
import logging
import os
import queue
import sys
import threading
import time

SCENE = sys.argv[1]
SCENE_S = 1.0
# Longer on an emulated CPU, where the waiters' own holds take milliseconds.
HOLD_S = float(os.environ.get("SHOP_HOLD_S", 0.01))
table_lock = threading.RLock() if SCENE == "rlock" else threading.Lock()
log = logging.Logger("shop")
numbers = [i // 2 for i in range(300000)]
waits_ns: list[int] = []


class SlowHandler(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        record.asked_ns = time.monotonic_ns()
        return bool(super().handle(record))

    def emit(self, record: logging.LogRecord) -> None:
        waits_ns.append(time.monotonic_ns() - record.__dict__["asked_ns"])
        if record.levelno == logging.ERROR:
            time.sleep(0.01)


def rebuild() -> None:
    if SCENE == "logging":
        log.error("rebuilt")
    elif SCENE == "gil":
        total = 0
        # What is left of its last turn is blamed on the caller, which gives up the GIL.
        for i in range(3000000):
            total += i * i
    elif SCENE == "list":
        numbers.reverse()
        numbers.sort()
    else:
        asked_ns = time.monotonic_ns()
        with table_lock:
            waits_ns.append(time.monotonic_ns() - asked_ns)
            time.sleep(HOLD_S)  # the holder sleeps here


def look_up() -> None:
    asked_ns = time.monotonic_ns()
    if SCENE == "logging":
        log.info("found")
    elif SCENE == "list":
        numbers.append(0)
    elif SCENE != "gil":
        with table_lock:  # the waiters wait here
            waits_ns.append(time.monotonic_ns() - asked_ns)


def repeat(step, end_s: float) -> None:
    while time.monotonic() < end_s:
        step()
        time.sleep(0.001)


def contend() -> None:
    end_s = time.monotonic() + SCENE_S
    threads = [threading.Thread(target=repeat, args=(step, end_s))
               for step in (rebuild, look_up, look_up, look_up)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def vergleiche_größe(left: int, right: int) -> int:
    time.sleep(0.1)
    return 0


def sort_in_c() -> None:
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(vergleiche_größe)
    ctypes.CDLL(None).qsort((ctypes.c_int * 4)(), 4, 4, compare)


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    else:
        time.sleep(0.1)
        sort_in_c()


def run_made_up_functions() -> None:
    """Each is freed before the next is made, which gets its address."""
    for number in range(8):
        names = {"sleep": time.sleep}
        exec(f"def made_up_{number}(): sleep(0.1)\nmade_up_{number}()", names)
        names.clear()


async def contend_in_tasks() -> None:
    lock = asyncio.Lock()

    async def hold() -> None:
        async with lock:
            await asyncio.sleep(0.05)

    await asyncio.gather(*(hold() for _ in range(10)))


def await_signal(condition: threading.Condition) -> None:
    with condition:
        condition.wait()


def start(target, *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def main() -> None:
    log.addHandler(SlowHandler())
    pool = concurrent.futures.ThreadPoolExecutor(3)
    list(pool.map(time.sleep, [0.01] * 3))
    start(queue.Queue().get)
    start(queue.SimpleQueue().get)
    start(await_signal, threading.Condition())
    start(start(threading.Event().wait).join)
    if SCENE == "stuck":
        table_lock.acquire()
        start(look_up)
    time.sleep(0.1)
    faulthandler.dump_traceback()
    print("ready", flush=True)
    sys.stdin.readline()
    {"callback": sort_in_c, "made-up": run_made_up_functions, "deep": lambda: descend(200),
     "asyncio": lambda: asyncio.run(contend_in_tasks())}.get(SCENE, contend)()
    print(f"wait_ns={sum(waits_ns)}", flush=True)
    sys.stdin.read()


main()
