"""A server for each runtime, under load: lockprof's stacks against the runtime's own dumps."""

import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

import debs
import shops
from harness import BUILD, TIMEOUT_S, tracing
from serving import await_true, free_port
from test_java import DEBIAN_JDK

CLIENTS = 8
# A dump also catches threads that are running, in places where they never wait.
LEAST_FOUND = 0.9
# faulthandler.register() would dump without the GIL, which crashes a busy interpreter.
WAITRESS = """
import faulthandler, signal, sys, threading, waitress, wsgiref.simple_server
def dump_on_signals(log):
    while signal.sigwait([signal.SIGUSR1]):
        faulthandler.dump_traceback(log)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=dump_on_signals, args=[open(sys.argv[2], "a")]).start()
waitress.serve(wsgiref.simple_server.demo_app, host="127.0.0.1", port=sys.argv[1])
"""


def unpacked(package, member):
    """Installing a server's package would start it."""
    path = BUILD / "servers" / package
    debs.extract(package, member, path)
    return path


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(port, *command, **environment):
    with subprocess.Popen(list(map(str, command)), env={**os.environ, **environment},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            await_true(lambda: accepts(port), "the server")
            yield server
        finally:
            server.kill()


def trace_and_dump(server, clients, dump, dumps, *options):
    """Each client is a generator, which makes one request for each step."""
    stop = threading.Event()

    def run(client):
        while not stop.is_set():
            next(client)

    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        runs = [pool.submit(run, client) for client in clients]
        try:
            time.sleep(2)
            with tracing("--json", "-n", "0", "-p", str(server.pid), *options) as terminal:
                texts = []
                for _ in range(dumps):
                    time.sleep(4 / dumps)
                    texts.append(dump())
                terminal.press_ctrl_c()
                report = json.loads(terminal.finish())
        finally:
            stop.set()
        for done in runs:
            done.result()
    return report, texts


def check_found(dumped, traced):
    counts = collections.Counter(filter(None, dumped))
    missing = {stack: count for stack, count in counts.items() if stack not in traced}
    total = sum(counts.values())
    print(f"{total - sum(missing.values())} of {total} dumped stacks, in {len(counts)} places")
    assert total >= 20 and len(counts) >= 2
    assert sum(missing.values()) <= (1 - LEAST_FOUND) * total, missing


def requests(port, path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_S)) as server:
        while True:
            server.request("POST" if body else "GET", path, body)
            reply = server.getresponse()
            assert reply.status == 200
            yield reply.read().decode()


def test_waitress_against_faulthandler(tmp_path):
    port, log = free_port(), tmp_path / "dumps"
    library = unpacked("python3-waitress", "usr/lib/python3/dist-packages")
    with serving(port, sys.executable, "-c", WAITRESS, port, log, PYTHONPATH=library) as server:
        report, _ = trace_and_dump(server, [requests(port, "/") for _ in range(CLIENTS)],
                                   lambda: server.send_signal(signal.SIGUSR1), 20, "--offcpu")
    check_found([tuple(re.findall(r'File "(?:.*/)?(.*)", line (\d+)', thread))
                 for thread in log.read_text().split("(most recent call first)")
                 if "dump_on_signals" not in thread],
                {tuple((os.path.basename(frame["file"] or ""), str(frame["line"]))
                       for frame in row["stack"] if frame["module"] == "[python]")
                 for row in report["stacks"]})


def queries(port, text):
    """Speaks just enough of PostgreSQL's protocol."""
    def send(kind, body):
        server.sendall(kind + struct.pack("!I", len(body) + 4) + body)

    def read_until(last):
        kind = None
        while kind != last:
            kind, size = struct.unpack("!cI", replies.read(5))
            body = replies.read(size - 4)
            assert kind != b"E", body

    with socket.create_connection(("127.0.0.1", port), TIMEOUT_S) as server:
        replies = server.makefile("rb")
        send(b"", b"\0\3\0\0user\0sa\0database\0shop\0\0")
        read_until(b"R")
        send(b"p", b"sa\0")
        while True:
            read_until(b"Z")
            send(b"Q", text.encode() + b"\0")
            yield


def test_h2_against_jstack(tmp_path):
    port = free_port()
    with serving(port, DEBIAN_JDK / "bin/java", "-Dh2.bindAddress=127.0.0.1", "-cp",
                 unpacked("libh2-java", "usr/share/java/h2-2*.jar"), "org.h2.tools.Server", "-pg",
                 "-pgPort", port, "-baseDir", tmp_path, "-ifNotExists") as server:
        create = ("create table if not exists orders (n int); "
                  "create table if not exists total as select 0 as n")
        # All update one row, many times in a request, so that they wait however fast the disk is.
        order = ("begin; update total set n = n + 1; "
                 "insert into orders select 1 from system_range(1, 50); checkpoint; commit; ") * 40
        with contextlib.closing(queries(port, create)) as first:
            next(first), next(first)
            report, dumps = trace_and_dump(
                server, [queries(port, order) for _ in range(CLIENTS)],
                lambda: subprocess.check_output([DEBIAN_JDK / "bin/jstack", str(server.pid)],
                                                text=True), 8, "--offcpu")
    # jstack leaves out the classes that the JVM makes for lambdas.
    check_found([tuple(re.findall(r"at ([\w.$<>]+)\(.*?(?::(\d+))?\)", thread))
                 for dump in dumps for thread in dump.split("\n\n")
                 if "PgServerThread" in thread and "State: RUNNABLE" not in thread],
                {tuple((frame["function"], str(frame["line"] or "")) for frame in row["stack"]
                       if frame["module"] == "[java]" and "$$Lambda" not in frame["function"])
                 for row in report["stacks"]})


def outside_gos_runtime(places):
    return tuple((os.path.basename(file), str(line)) for file, line in places
                 if not re.search(r"(^|/)(runtime|sync)/[^/]*$|^<autogenerated>", file)
                 or "grpc-gateway" in file)


def without_start(stack):
    """The compiler wraps a `go` statement in a function, which a dump leaves out."""
    outermost_first = itertools.dropwhile(lambda frame: frame["plumbing"], reversed(stack))
    return reversed([(frame["file"], frame["line"]) for frame in outermost_first])


def test_etcd_against_its_goroutine_dump(tmp_path):
    port, peers = free_port(), f"http://127.0.0.1:{free_port()}"
    url = f"http://127.0.0.1:{port}"
    with serving(port, unpacked("etcd-server", "usr/bin/etcd"), "--data-dir", tmp_path / "data",
                 "--enable-pprof", "--listen-client-urls", url, "--advertise-client-urls", url,
                 "--listen-peer-urls", peers) as server:
        dumps = requests(port, "/debug/pprof/goroutine?debug=2")
        # Defragmenting keeps everybody out of the store.
        report, texts = trace_and_dump(server, [
            requests(port, "/v3/maintenance/defragment", "{}"),
            requests(port, "/v3/kv/put", '{"key": "YQ==", "value": "Yg=="}'),
            *(requests(port, "/v3/kv/range", '{"key": "YQ==", "serializable": true}')
              for _ in range(CLIENTS))], lambda: next(dumps), 80)
    locks = [lock for lock in report["locks"] if lock["type"] in ("go_mutex", "go_rwmutex")]
    check_found([outside_gos_runtime(re.findall(r"\t(\S+):(\d+)", goroutine.split("created by")[0]))
                 for text in texts for goroutine in text.split("\n\n")
                 if re.search(r"^sync\.\(\*(RW)?Mutex\)\.R?Lock", goroutine, re.M)],
                {outside_gos_runtime(without_start(row["stack"]))
                 for lock in locks for row in lock["waiters"]})
    assert not [lock["name"] for lock in locks if re.search(r"\)\.R?Lock$", lock["name"])]
    holder = shops.caller(locks[0]["holders"][0]["stack"])["function"]
    assert holder.endswith("(*backend).defrag"), holder
