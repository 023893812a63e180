"""Debian's nginx, with a worker that is stopped while it holds a shared zone's mutex."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import debs
import pytest
from answers import holder, waiter
from harness import BUILD, started
from serving import await_true, only_lock, trace_a_second, trace_during

WORKERS = 3
FUTEX_CALL = "202"
CONFIG = """
    daemon off; user root; worker_processes {workers}; pid {folder}/pid; events {{}}
    http {{
        access_log off; {temporary}
        limit_req_zone $request_id zone=visitors:1m rate=1000r/s;
        server {{
            listen unix:{folder}/socket;
            location / {{ limit_req zone=visitors; empty_gif; }}
        }}
    }}
"""


class Server:
    def __init__(self, pid, folder):
        self.pid = pid
        self.socket = folder / "socket"

    def workers(self):
        parents = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = stat.read_bytes().rpartition(b")")[2].split()
                parents[int(stat.parent.name)] = int(fields[1])
        return [pid for pid, parent in parents.items() if parent == self.pid]

    def request(self):
        """Does not wait long for an answer, since the worker may be stuck."""
        with socket.socket(socket.AF_UNIX) as client, contextlib.suppress(TimeoutError):
            client.settimeout(0.1)
            client.connect(str(self.socket))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            client.recv(1)


@pytest.fixture
def server(tmp_path):
    # Installing the package would start a web server on port 80.
    program = BUILD / "servers/nginx"
    debs.extract("nginx", "usr/sbin/nginx", program)
    temporary = " ".join(f"{use}_temp_path {tmp_path};"
                         for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config = tmp_path / "config"
    config.write_text(CONFIG.format(workers=WORKERS, folder=tmp_path, temporary=temporary))
    with started([str(program), "-e", f"{tmp_path}/log", "-c", str(config)]) as process:
        server = Server(process.pid, tmp_path)
        await_true(lambda: len(server.workers()) == WORKERS, "the workers")
        yield server


def is_in_futex(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()[0] == FUTEX_CALL


def jam(server, culprit, others):
    for pid in others:
        os.kill(pid, signal.SIGSTOP)
    with started(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-readnever",
                  "-p", str(culprit), "-ex", "break ngx_shmtx_unlock", "-ex", "continue",
                  "-ex", f"shell kill -STOP {culprit}", "-ex", "detach"]) as debugger:
        await_true(lambda: server.request() or debugger.poll() is not None, "gdb")
        assert debugger.returncode == 0, debugger.stderr.read()
    for pid in others:
        os.kill(pid, signal.SIGCONT)
    await_true(lambda: server.request() or all(map(is_in_futex, others)), "the others to queue")


def test_an_idle_server_trips_no_gate(server):
    report = trace_a_second(server.pid, *server.workers(), gate="100ms")
    assert report["thread_count"] == 1 + WORKERS


def test_a_stopped_worker_is_blamed_for_its_zone(server):
    culprit, *others = workers = server.workers()
    jam(server, culprit, others)
    report = trace_a_second(*workers)
    lock = only_lock(report, "nginx_shmtx")
    assert lock["name"] == 'limit_req zone "visitors"'
    assert lock["wait_total_ns"] == pytest.approx(len(others) * report["duration_ns"], rel=0.05)
    assert waiter(lock, "ngx_shmtx_lock") == "ngx_shmtx_lock"
    assert [row["evidence"] for row in lock["holders"]] == ["owner"]
    assert holder(lock, "ngx_shmtx_unlock", "ngx_shmtx_lock") == "ngx_shmtx_unlock"

    def resume():
        time.sleep(0.5)
        os.kill(culprit, signal.SIGCONT)
        await_true(lambda: not any(map(is_in_futex, others)), "the queue to clear")

    lock = only_lock(trace_during(resume, *workers), "nginx_shmtx")
    assert lock["holders"][0]["evidence"] == "release"
    assert 0.8 <= lock["holders"][0]["blame_ns"] / lock["wait_total_ns"] <= 1
