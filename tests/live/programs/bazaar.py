"""Usage: bazaar.py SCENE [uvloop | pure | throng]

asyncio's tasks, in any Python from 3.9. The scenes "zoo" and "stuck" stand still, and print what
asyncio knows of them for each line of input. The others are played once, and print their waiting.
"""

import asyncio
import contextlib
import json
import socket
import sys
import threading
import time

SCENE, *OPTIONS = sys.argv[1:]
PLAY_S = 6
LONG_S = 1000
tasks, facts, waits_s = [], {}, []


def start(name, coroutine):
    tasks.append(asyncio.get_running_loop().create_task(coroutine, name=name))
    return tasks[-1]


def chain_of(awaited):
    frame = getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None)
    if not frame or not frame.f_code.co_code:
        return []
    inner = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)
    return chain_of(inner) + [[frame.f_code.co_name, frame.f_lineno]]


def answer_with_dumps(loop):
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps({"facts": facts, "tasks": {
            task.get_name(): {"id": id(task), "stack": chain_of(task.get_coro())}
            for task in asyncio.all_tasks(loop)}}), flush=True)


async def idle():
    await asyncio.sleep(LONG_S)


async def hold(lock):
    async with lock:
        await idle()


async def await_(awaitable):
    await awaitable


@contextlib.asynccontextmanager
async def borrowed(lock):
    async with lock:
        yield


async def hold_by_hand(lock):
    await lock.acquire()
    await idle()


async def hold_later(lock):
    await idle()
    await lock.acquire()


async def hold_no_more(lock):
    async with lock:
        pass
    await idle()


async def hold_twice(lock):
    async with lock:
        await hold(lock)


async def wait_in(condition):
    async with condition:
        await condition.wait()


async def produce():
    yield await idle()


async def consume():
    async for _ in produce():
        pass


async def hold_in_time(lock):
    async with asyncio.timeout(LONG_S):
        await hold(lock)


async def run_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(idle(), name="member")


def start_locks():
    lock, wrapped, manual, twice = (asyncio.Lock() for _ in range(4))
    semaphore, condition = asyncio.BoundedSemaphore(2), asyncio.Condition()
    facts["lock"] = id(lock)
    for name, coroutine in {
        "former": hold_no_more(lock), "holder": hold(lock), "lock": hold(lock),
        "wrapped-holder": hold(borrowed(wrapped)), "wrapped": hold(borrowed(wrapped)),
        "manual-holder": hold_by_hand(manual), "manual": hold_by_hand(manual),
        "later": hold_later(manual), "twice": hold_twice(twice),
        "user-1": hold(semaphore), "user-2": hold(semaphore), "semaphore": hold(semaphore),
        "permit": asyncio.Semaphore(0).acquire(), "condition": wait_in(condition),
        "notifier": hold(condition), "behind-notifier": hold(condition),
    }.items():
        start(name, coroutine)
    start("wait_for", asyncio.wait_for(start("timed", hold(lock)), LONG_S))
    if sys.version_info >= (3, 11):
        start("timeout", hold_in_time(lock))
        start("group", run_group())


async def start_sockets():
    pairs = [socket.socketpair() for _ in range(2)]
    reader, writer = await asyncio.open_connection(sock=pairs[0][0])
    pairs[1][0].setblocking(False)
    facts.update(stream=pairs[0][0].fileno(), socket=pairs[1][0].fileno())
    writer.write(bytes(4 << 20))
    start("read", reader.readline())
    start("drain", writer.drain())
    start("recv", await_(asyncio.get_running_loop().sock_recv(pairs[1][0], 1)))
    return pairs


async def zoo():
    loop, full = asyncio.get_running_loop(), asyncio.Queue(3)
    for item in range(3):
        full.put_nowait(item)
    start_locks()
    sleeper, other = start("sleep", idle()), start("generator", consume())
    for name, coroutine in {
        "get": asyncio.Queue().get(), "put": full.put(0), "event": asyncio.Event().wait(),
        "future": await_(loop.create_future()), "join": await_(sleeper),
        "gather-one": await_(asyncio.gather(sleeper)), "wait": asyncio.wait([sleeper]),
        "gather": await_(asyncio.gather(sleeper, other)), "done": asyncio.sleep(0),
    }.items():
        start(name, coroutine)
    pairs = await start_sockets()  # noqa: F841
    await asyncio.sleep(0.05)
    loop.call_soon(threading.Thread(target=answer_with_dumps, args=[loop], daemon=True).start)
    await idle()


def ring():
    pass


async def stuck():
    loop, lock, event = asyncio.get_running_loop(), asyncio.Lock(), asyncio.Event()
    async with lock:
        start("lock", hold(lock))
        start("woken", event.wait())
        start("sleep", idle())
        start("overdue", asyncio.sleep(0.2))
        await asyncio.sleep(0)
        start("new", idle())
        event.set()
        loop.call_soon(ring)
        loop.call_later(0.01, ring)
        loop.call_later(0.01, ring).cancel()
        loop.call_later(LONG_S, ring)
        facts.update(thread=threading.get_ident(), due_s=time.monotonic() + 0.2)
        time.sleep(0.3)
        answer_with_dumps(loop)


async def renew(lock, end_s):
    while (start_s := time.monotonic()) < end_s:
        async with lock:
            waits_s.append(time.monotonic() - start_s)
            await asyncio.sleep(0.01)


def render():
    time.sleep(0.3)


async def report(end_s):
    while time.monotonic() < end_s:
        render()
        await asyncio.sleep(0.002)


async def poll(end_s):
    waits_s.append(time.monotonic() - (end_s - PLAY_S))  # Its first turn is late too.
    while (start_s := time.monotonic()) < end_s:
        await asyncio.sleep(0.002)
        waits_s.append(time.monotonic() - start_s - 0.002)


async def transfer(source, target):
    async with source:
        await asyncio.sleep(0)
        async with target:
            pass


async def play():
    for _ in range(100_000 if "throng" in OPTIONS else 5):
        start(None, idle())
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.get_running_loop().run_in_executor(None, sys.stdin.readline)
    end_s = time.monotonic() + PLAY_S
    if SCENE == "deadlock":
        locks = asyncio.Lock(), asyncio.Lock()
        start(None, transfer(*locks))
        start(None, transfer(*reversed(locks)))
    elif SCENE == "block":
        await asyncio.gather(report(end_s), *(poll(end_s) for _ in range(20)))
    else:
        lock = asyncio.Lock() if SCENE == "lock" else asyncio.Semaphore(2)
        await asyncio.gather(*(renew(lock, end_s) for _ in range(20)))
    print(f"wait_ns={int(sum(waits_s) * 1e9)}", flush=True)
    await idle()


def use_tasks_of_python():
    asyncio.tasks.Task, asyncio.futures.Future = asyncio.tasks._PyTask, asyncio.futures._PyFuture
    if sys.version_info >= (3, 14):
        asyncio.current_task = asyncio.tasks.current_task = asyncio.tasks._py_current_task
        asyncio.all_tasks = asyncio.tasks._py_all_tasks


async def main():
    asyncio.current_task().set_name("main")
    scene = {"zoo": zoo, "stuck": stuck}.get(SCENE, play)
    await scene()


if __name__ == "__main__":
    if "pure" in OPTIONS:
        use_tasks_of_python()
    (__import__("uvloop") if "uvloop" in OPTIONS else asyncio).run(main())
