"""The work that the benchmarks trace. Each is a process, and a way to measure its rate."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, ContextManager, Iterator, Sequence

import postgres
from tracers import BUILD

HERE = Path(__file__).parent


@dataclass
class Work:
    pid: int
    rate: Callable[[float], float]  # operations a second, over about this many seconds


Starter = Callable[[], ContextManager[Work]]


@contextlib.contextmanager
def running(command: Sequence[str],
            output: int = subprocess.PIPE) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True,
                          bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def answering(*command: str) -> Iterator[Work]:
    """A program that reads a number of milliseconds, and prints its rate over that time."""
    with running(command) as process:
        def rate(seconds: float) -> float:
            assert process.stdin and process.stdout
            print(int(seconds * 1000), file=process.stdin)
            return float(process.stdout.readline())

        rate(0.05)
        yield Work(process.pid, rate)


def own_work(*args: str) -> ContextManager[Work]:
    return answering(str(BUILD / "bench/work"), *args)


def python() -> ContextManager[Work]:
    return answering("/usr/bin/python3", str(HERE / "ledger.py"))


def java() -> ContextManager[Work]:
    return answering("/usr/lib/jvm/default-java/bin/java", str(HERE / "Ledger.java"))


def go() -> ContextManager[Work]:
    program = BUILD / "bench/ledger"
    subprocess.run(["/usr/bin/go", "build", "-o", program, HERE / "ledger.go"], check=True,
                   env={**os.environ, "GOCACHE": str(BUILD / "go/cache")})
    return answering(str(program))


def own(*args: str) -> Starter:
    return functools.partial(own_work, *args)


@contextlib.contextmanager
def bystander() -> Iterator[Work]:
    """One process is traced, and another is measured."""
    with own_work("hand-off") as idle, own_work("getppid") as measured:
        yield Work(idle.pid, measured.rate)


def rate_of(count: Callable[[], int]) -> Callable[[float], float]:
    def rate(seconds: float) -> float:
        before, began = count(), time.monotonic()
        time.sleep(seconds)
        return (count() - before) / (time.monotonic() - began)

    return rate


def unmeasured(pid: int) -> Work:
    return Work(pid, rate_of(lambda: 0))


def build_churn(folder: Path) -> Path:
    subprocess.run(["cc", "-O2", "-g", "-pthread", "-o", folder / "churn", HERE / "churn.c"],
                   check=True)
    return folder / "churn"


@contextlib.contextmanager
def churn() -> Iterator[Work]:
    with running([str(build_churn(BUILD / "bench"))]) as process:
        yield unmeasured(process.pid)


@contextlib.contextmanager
def idle_threads(count: int) -> Iterator[Work]:
    with running([str(BUILD / "bench/work"), "many", str(count), "1", "1"]) as process:
        while len(os.listdir(f"/proc/{process.pid}/task")) <= count:
            if process.poll() is not None:
                raise RuntimeError(f"cannot start {count} threads")
            time.sleep(0.2)
        yield unmeasured(process.pid)


def await_file(path: Path, server: "subprocess.Popen[str]") -> None:
    while not path.exists():
        if server.poll() is not None:
            raise RuntimeError(f"{server.args!r} ended with status {server.returncode}")
        time.sleep(0.05)


@contextlib.contextmanager
def memcached() -> Iterator[Work]:
    """32 connections, each with one request at a time: nine gets to a set."""
    with contextlib.ExitStack() as stack:
        ports = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "ports"
        server = stack.enter_context(running(
            ["env", f"MEMCACHED_PORT_FILENAME={ports}", "memcached", "-u", "root", "-l",
             "127.0.0.1", "-p", "-1", "-U", "0", "-t", "4"]))
        await_file(ports, server)
        port = int(ports.read_text().split()[-1])
        stack.enter_context(running(["memcaslap", "-s", f"127.0.0.1:{port}", "-T", "2", "-c", "32",
                                     "-X", "100", "-t", "1h"], subprocess.DEVNULL))
        admin = stack.enter_context(socket.create_connection(("127.0.0.1", port)))

        def requests() -> int:
            admin.sendall(b"stats\r\n")
            text = b""
            while not text.endswith(b"END\r\n"):
                text += admin.recv(1 << 16)
            return sum(map(int, re.findall(rb"cmd_[gs]et (\d+)", text)))

        yield Work(server.pid, rate_of(requests))


@contextlib.contextmanager
def counting(command: Sequence[str], each: int) -> Iterator[Work]:
    """A program that prints a line of progress for each so many operations."""
    with tempfile.TemporaryFile() as log, subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log) as process:
        def operations() -> int:
            return each * os.pread(log.fileno(), 1 << 30, 0).count(b"ops/second")

        try:
            yield Work(process.pid, rate_of(operations))
        finally:
            process.kill()


@contextlib.contextmanager
def db_bench() -> Iterator[Work]:
    with tempfile.TemporaryDirectory() as folder, counting(
            ["db_bench", f"--db={folder}", "--benchmarks=fillrandom", "--threads=8", "--num=100000",
             "--duration=3600", "--stats_interval=200", "--stats_per_interval=0"], 200) as work:
        yield work


@contextlib.contextmanager
def mariadb(test: Sequence[str] = ("oltp_read_write",),
            options: Sequence[str] = ()) -> Iterator[Work]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        common = ["--no-defaults", "--user=root", f"--datadir={folder}/data"]
        client = ["mariadb", "--no-defaults", "-S", f"{folder}/sock", "-Ne"]
        load = ["sysbench", *test, f"--mysql-socket={folder}/sock", "--mysql-user=root",
                "--table-size=50000", "--rand-type=uniform", "--threads=16"]
        subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)
        server = stack.enter_context(running(
            ["mariadbd", *common, f"--socket={folder}/sock", f"--log-error={folder}/log",
             "--skip-networking", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0",
             *options]))
        await_file(folder / "sock", server)
        subprocess.run([*client, "CREATE DATABASE sbtest"], check=True)
        subprocess.run([*load, "prepare"], check=True, capture_output=True)
        stack.enter_context(running([*load, "--time=0", "run"]))
        yield Work(server.pid, rate_of(lambda: int(subprocess.check_output(
            [*client, "SHOW GLOBAL STATUS LIKE 'Questions'"]).split()[1])))


@contextlib.contextmanager
def postgresql(scale: int = 16) -> Iterator[Work]:
    """pgbench's own transactions, from 16 clients. Each updates one of `scale` rows."""
    with postgres.running("--log-min-messages=panic") as (pid, programs, folder):
        pgbench, address = str(programs / "pgbench"), postgres.address(folder)
        subprocess.run([pgbench, "-iq", f"-s{scale}", *address], check=True, capture_output=True)
        ask = [programs / "psql", "-XAtc", "select pg_snapshot_xmax(pg_current_snapshot())"]
        with running([pgbench, "-n", "-c16", "-T3600", *address], subprocess.DEVNULL):
            yield Work(pid, rate_of(lambda: int(subprocess.check_output([*ask, *address]))))


@contextlib.contextmanager
def sysbench_mutex() -> Iterator[Work]:
    """It cannot tell its progress, so it waits for its tracer, and is measured once, whole."""
    threads, locks = 4, 1_000_000
    with running(["sh", "-c", f"read go; exec sysbench mutex --mutex-num=1 --threads={threads} "
                              f"--mutex-loops=100 --mutex-locks={locks} run"]) as process:
        def rate(seconds: float) -> float:
            total = re.search(r"total time: +([\d.]+)s", process.communicate("go\n")[0])
            assert total
            return threads * locks / float(total[1])

        yield Work(process.pid, rate)
