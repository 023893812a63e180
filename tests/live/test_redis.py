"""Debian 12's Redis 7, whose main thread parks the I/O threads by holding their mutexes."""

import contextlib
import subprocess
from pathlib import Path

import pytest

import debs
from answers import compile_to, holder, waiter
from harness import BUILD, ROOT, started
from serving import await_true, is_listening, only_lock, trace_a_second

IO_THREADS = 3
FUTEX_CALL = "202"


def checker():
    program = BUILD / "servers/redis-check-rdb"
    debs.extract("redis-tools", "usr/bin/redis-check-rdb", program, "bookworm")
    return program


def count_parked(pid):
    return sum((task / "comm").read_text().startswith("io_thd_")
               and (task / "syscall").read_text().split()[0] == FUTEX_CALL
               for task in Path(f"/proc/{pid}/task").iterdir())


@contextlib.contextmanager
def redis(folder, *options, edit=lambda code: code, io_threads=IO_THREADS):
    """One program is the server and the checkers, by its name. The server's package starts it."""
    program, socket = folder / "redis-server", folder / "socket"
    program.write_bytes(edit(checker().read_bytes()))
    program.chmod(0o755)
    with started([str(program), "--port", "0", "--unixsocket", str(socket), "--dir", str(folder),
                  "--save", "", "--io-threads", str(1 + io_threads), *options]) as process:
        await_true(lambda: is_listening(socket), "Redis")
        await_true(lambda: count_parked(process.pid) == io_threads, "its threads to park")
        yield process.pid


def hide_name(code):
    """As in Valkey, where the function is static. A symbol of size 0 names no code."""
    listing = subprocess.run(["nm", "-DS", checker()], check=True,
                             capture_output=True, text=True).stdout
    line = next(line for line in listing.splitlines() if line.endswith(" IOThreadMain"))
    start, size = (int(field, 16).to_bytes(8, "little") for field in line.split()[:2])
    assert code.count(start + size) == 1
    return code.replace(start + size, bytes(16))


@pytest.mark.parametrize("edit, function", [(bytes, "IOThreadMain"), (hide_name, "[I/O thread]")])
def test_parked_threads_are_idle(tmp_path, edit, function):
    with redis(tmp_path, edit=edit) as pid:
        report = trace_a_second(pid, gate="100ms")
    parked_ns = sum(wait["wait_total_ns"] for wait in report["idle_waits"]
                    if waiter(wait, function) == function)
    assert parked_ns == pytest.approx(IO_THREADS * report["duration_ns"], rel=0.05)


def test_a_mutex_that_is_really_stuck_still_ranks(tmp_path):
    module = compile_to(tmp_path / "stuck.so", "cc", "-O2", "-g", "-shared", "-fPIC",
                        ROOT / "tests/live/programs/redis_stuck_module.c")
    with redis(tmp_path, "--loadmodule", module) as pid:
        report = trace_a_second(pid)
    lock = only_lock(report, "pthread_mutex")
    assert lock["wait_total_ns"] == pytest.approx(report["duration_ns"], rel=0.05)
    assert waiter(lock, "want_mutex") == "want_mutex"
    assert holder(lock, "aeMain") == "aeMain"
