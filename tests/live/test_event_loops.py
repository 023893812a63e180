"""A callback that keeps an event loop from ready requests, in Debian's Redis."""

import contextlib
import json
import subprocess
import sys

import pytest

from harness import DEFAULT_BUDGET, ROOT, TIMEOUT_S, functions, lockprof
from serving import free_port
from test_redis import redis

pytestmark = pytest.mark.alone
CLIENTS = 20
SCRIPT = ('eval "local function now() local t = redis.call(\'time\') return t[1] + t[2] / 1e6 end '
          'local start = now() while now() < start + {} do end" 0\r\n')


@contextlib.contextmanager
def pinged(folder, *slow):
    """Gives the server's pid, and a function that returns the clients' own count of waiters."""
    port = str(free_port())
    options = "--port", port, "--bind", "127.0.0.1", "--enable-debug-command", "yes"
    with redis(folder, *options, io_threads=0) as pid, \
            subprocess.Popen([sys.executable, ROOT / "tests/live/programs/pings.py", port,
                              str(CLIENTS), "ping\r\n", *slow], text=True,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE) as clients:
        assert clients.stdout.readline() == "ready\n"
        yield pid, lambda: float(clients.communicate("\n", TIMEOUT_S)[0])


def trace(pid, seconds, status=0):
    return json.loads(lockprof("--json", DEFAULT_BUDGET, "--fail-on-stuck", "-p", str(pid),
                               "-d", str(seconds), status=status)[0])


@pytest.mark.parametrize("command, function", [("debug sleep 0.3\r\n", "debugCommand"),
                                               (SCRIPT.format(0.3), "evalGenericCommand")],
                         ids=["asleep", "computing"])
def test_slow_command_holds_the_loop_for_as_long_as_its_clients_wait(tmp_path, command, function):
    with pinged(tmp_path, command) as (pid, count_waiters):
        report = trace(pid, 4)
        waiters = count_waiters()
    loop = report["blocked"][0]
    assert (report["verdict"]["kind"], loop["kind"], loop["name"]) == (
        "blocked", "loop", "event loop")
    assert loop["wait_total_ns"] / report["duration_ns"] == pytest.approx(waiters, rel=0.2)
    blamed_ns = sum(holder["blame_ns"] for holder in loop["ended_by"]
                    if function in functions(holder["stack"]))
    assert 0.8 * loop["wait_total_ns"] <= blamed_ns <= loop["wait_total_ns"]


def test_command_that_does_not_return_is_a_hang(tmp_path):
    with pinged(tmp_path, "debug sleep 100\r\n") as (pid, _):
        report = trace(pid, 1, status=3)
    assert report["verdict"]["text"].startswith("Hung: ")
    assert "debugCommand" in report["verdict"]["text"]


def test_loop_that_keeps_up_is_no_holder(tmp_path):
    with pinged(tmp_path) as (pid, _):
        report = trace(pid, 2)
    assert report["verdict"]["kind"] in ("idle", "cpu")
