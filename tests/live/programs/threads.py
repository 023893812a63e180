"""Usage: threads.py gil|lock. Threads contend for the GIL or a threading.Lock; others idle."""

import queue
import sys
import threading
import time

END = time.monotonic() + 0.6
table_lock = threading.Lock()


def crunch() -> None:
    while time.monotonic() < END:
        sum(i * i for i in range(1000))


def update_table() -> None:
    while time.monotonic() < END:
        with table_lock:
            time.sleep(0.002)


def main() -> None:
    jobs: queue.Queue[None] = queue.Queue()
    for _ in range(6):
        threading.Thread(target=jobs.get, daemon=True).start()
    work = {"gil": crunch, "lock": update_table}[sys.argv[1]]
    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


main()
