"""What the tests of real servers share."""

import json
import socket
import time
from pathlib import Path
from typing import Callable

from harness import TIMEOUT_S, Json, RunError, lockprof, tracing


def await_true(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(f"waited {TIMEOUT_S} s for {what}")
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port: int = server.getsockname()[1]
        return port


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


def trace_a_second(*pids: int, gate: str = "") -> Json:
    """With a `gate`, it fails if any lock's wait is longer."""
    options = ["--fail-over", gate, "--fail-on-deadlock"] if gate else []
    report: Json = json.loads(
        lockprof("--json", "-p", ",".join(map(str, pids)), "-d", "1", *options)[0])
    return report


def trace_during(work: Callable[[], object], *pids: int) -> Json:
    with tracing("--json", "-n", "0", "-p", ",".join(map(str, pids))) as terminal:
        work()
        terminal.press_ctrl_c()
        report: Json = json.loads(terminal.finish())
    return report


def only_lock(report: Json, lock_type: str) -> Json:
    """The first lock, which must be of this type, and the only one that is."""
    types = [lock["type"] for lock in report["locks"]]
    assert types[:1] == [lock_type] and lock_type not in types[1:], types
    lock: Json = report["locks"][0]
    return lock
