"""Virtual threads, which Debian 12's JDK does not have."""

import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

import shops
from harness import BUILD, ROOT, TIMEOUT_S, functions, lockprof
from serving import await_true, free_port
from test_versions import install

PROGRAMS = Path(__file__).parent / "programs"
VERSIONS = [21, 23, 24, 25]
FIRST_UNPINNED = 24
CARRIERS = "-Djdk.virtualThreadScheduler.parallelism="
ZOO = {"compiled": "sleep", "holder": "sleep", "monitor-holder": "sleep", "monitor": "lock",
       "lock": "lock", "timed-lock": "lock", "reader": "lock", "stamped": "lock",
       "permit": "permit", "take": "take", "handoff": "put", "put": "put",
       "condition": "condition", "notice": "condition", "latch": "event", "future": "future",
       "join": "join", "get": "join", "submitted": "sleep", "accept": "read", "read": "read",
       "write": "write", "scope": "join", "forked": "sleep"}
# A dump leaves out the methods that the JDK marks as hidden.
HIDDEN = re.compile(r"\$\$Lambda|^jdk\.internal\.vm\.Continuation\.|\.runWith$|LambdaForm\$|"
                    r"\$Holder\.|\.invokeImpl$|\$VThreadContinuation|\.yieldContinuation$")


def tool(version, name):
    return install(f"openjdk={version}", "--no-deps") / "lib/jvm/bin" / name


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("virtual")
    subprocess.run([tool(VERSIONS[0], "javac"), "-d", folder, PROGRAMS / "Virtual.java"],
                   check=True)
    return lambda version, *options: [tool(version, "java"), "--enable-preview", CARRIERS + "4",
                                      *options, "-cp", folder, "Virtual"]


@functools.cache
def lister():
    path = BUILD / "tests/real/programs/list_tasks"
    subprocess.run(["make", "-s", "-f", "Makefile", "-f", PROGRAMS / "list_tasks.mk",
                    f"BUILD={os.path.relpath(BUILD, ROOT)}", os.path.relpath(path, ROOT)], cwd=ROOT,
                   env={**os.environ, "MAKEFLAGS": ""}, check=True)
    return path


def list_tasks(java):
    """Returns the tasks by id, and the holds by resource."""
    text = subprocess.check_output([lister(), str(java.pid)], text=True)
    rows = [json.loads(line) for line in text.splitlines()]
    return ({row["id"]: row for row in rows if "id" in row},
            {row["held"]: row for row in rows if "held" in row})


def dump_threads(version, java, folder):
    """Returns each virtual thread's id, name and stack, but for the JDK's pollers."""
    path = folder / "dump"
    subprocess.run([tool(version, "jcmd"), str(java.pid), "Thread.dump_to_file", "-overwrite",
                    path], check=True, stdout=subprocess.DEVNULL)
    return [(int(number), name,
             [(function, int(line or 0)) for function, line in
              re.findall(r"^ +(?:at )?(?:\S+/)?([\w.$<>]+)\(.*?(?::(\d+))?\)$", stack, re.M)])
            for number, name, stack in
            re.findall(r'^#(\d+) "(.*)" virtual.*\n((?: .*\n)*)', path.read_text(), re.M)
            if "PollerLoop" not in stack]


def shown(stack):
    return [(function, line) for function, line, *_ in stack
            if "." in function and not HIDDEN.search(function)]


@pytest.mark.parametrize("version, options", [
    *((version, "-XX:+UseG1GC") for version in VERSIONS), (21, "-XX:+UseSerialGC"),
    (21, "-Xint"), (25, "-XX:+UseSerialGC"), (25, "-XX:+UseParallelGC"),
    (25, "-XX:+UseShenandoahGC"), (25, "-XX:+UseCompactObjectHeaders"),
    (25, "-XX:-UseCompressedOops"), (25, "-Xint")])
def test_each_wait_has_its_sort_its_holder_and_the_stack_of_a_dump(command, tmp_path, version,
                                                                   options):
    with shops.ready(*command(version, options), "zoo") as java:
        # A collection rewrites the stacks in the heap.
        subprocess.run([tool(version, "jcmd"), str(java.pid), "GC.run"], check=True)
        tasks, holds = list_tasks(java)
        dump = dump_threads(version, java, tmp_path)
        named = {name: tasks.get(number, {"wait": None}) for number, name, _ in dump}
        assert {name: task["wait"] for name, task in named.items()} == ZOO
        sockets = {os.readlink(f"/proc/{java.pid}/fd/{named[name]['fd']}")
                   for name in ("accept", "read", "write")}
    assert len(tasks) == len(ZOO)
    for _, name, stack in dump:
        assert shown(named[name]["stack"]) == shown(stack) and named[name]["is_whole"], name
    assert any(inlined for *_, inlined in named["compiled"]["stack"]) == (options != "-Xint")
    assert len(sockets) == 3 and all(name.startswith("socket:") for name in sockets)
    assert [named[name]["noun"] for name in ("monitor", "lock", "reader", "stamped")] == [
        "Virtual$Table", "ReentrantLock", "ReentrantReadWriteLock", "StampedLock"]
    assert holds[named["monitor"]["resource"]]["task"] == named["monitor-holder"]["id"]
    assert holds[named["lock"]["resource"]]["task"] == named["holder"]["id"]
    assert holds[named["reader"]["resource"]]["thread"] and named["reader"]["is_reader"]
    assert named["join"]["awaited"] == named["holder"]["id"]
    assert named["get"]["awaited"] == named["submitted"]["id"]
    assert named["timed-lock"]["has_timeout"] and not named["lock"]["has_timeout"]
    assert {name for name, task in named.items() if task["thread"]} == (
        {"monitor", "monitor-holder", "notice"} if version < FIRST_UNPINNED else set())


@pytest.mark.parametrize("version", [21, 25])
def test_stacks_of_the_jdks_file_server_are_those_of_a_dump(command, tmp_path, version):
    port = free_port()
    (tmp_path / "large").write_bytes(bytes(32 << 20))
    # On 21, each of its handlers pins a carrier.
    with (shops.ready(*command(version, CARRIERS + "8"), "server", port, tmp_path) as java,
          contextlib.ExitStack() as clients):
        # Half of the clients never end their request, and half never read the reply.
        for request in [b"GET /large HTTP/1.1\r\n", b"GET /large HTTP/1.1\r\n\r\n"] * 4:
            clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        await_true(lambda: sorted(task["wait"] for task in list_tasks(java)[0].values())
                   == ["read"] * 4 + ["write"] * 4, "the handlers")
        dump = dump_threads(version, java, tmp_path)
        tasks, _ = list_tasks(java)
    assert ({number: shown(task["stack"]) for number, task in tasks.items()}
            == {number: shown(stack) for number, _, stack in dump})


@pytest.mark.parametrize("version", [21, 25])
def test_damaged_memory_does_no_harm(command, version):
    with shops.ready(*command(version), "zoo") as java:
        counts = subprocess.check_output([lister(), str(java.pid), "90"], timeout=TIMEOUT_S).split()
    assert len(counts) == 360 and len(set(counts)) > 5


@pytest.mark.parametrize("version, scene, option", [
    (21, "lock", "-XX:+UseG1GC"), (21, "lock-moving", "-XX:+UseSerialGC"),
    (24, "monitor", "-XX:+UseG1GC"), (25, "lock-moving", "-XX:+UseG1GC"),
    (25, "monitor-moving", "-XX:+UseSerialGC")])
def test_lock_is_one_row_with_its_total_and_holder(command, version, scene, option):
    report, truth = shops.trace_scene(*command(version, option, "-Xmn16m"), scene)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"].split(" in ")[0]) == (
        ("jvm_monitor", "Virtual$Table") if "monitor" in scene else ("jvm_lock", "ReentrantLock"))
    assert shops.share(lock["waiters"], "wait_ns", "Virtual.refresh") >= shops.LEAST_SHARE
    assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)
    assert shops.share(lock["holders"], "blame_ns", "Virtual.refresh") >= shops.LEAST_SHARE
    assert not report["deadlocks"]
    assert not [text for text in report["warnings"] if "virtual threads" in text]


def test_pinned_carriers_come_first_and_their_monitor_is_counted_once(command):
    report, truth = shops.trace_scene(*command(21), "monitor")
    carriers = report["locks"][0]
    assert (carriers["type"], carriers["name"]) == ("carriers", "carrier threads")
    assert carriers["wait_total_ns"] == pytest.approx(truth["late"], rel=shops.TOTAL_TOLERANCE)
    assert shops.share(carriers["holders"], "blame_ns", "Virtual.refresh") >= shops.LEAST_SHARE
    assert sum(lock["wait_total_ns"] for lock in report["locks"] if lock["type"] == "jvm_monitor"
               ) == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)


@pytest.mark.parametrize("version", [21, 25])
def test_deadlock_of_a_monitor_and_a_lock_fails_the_gate(command, version):
    with shops.ready(*command(version), "deadlock") as java:
        report = json.loads(lockprof("--json", "--fail-on-deadlock", "-d", "2", "-p", str(java.pid),
                                     status=3)[0])
    (deadlock,) = report["deadlocks"]
    assert sorted(name for thread in deadlock["threads"] for name in functions(thread["stack"])
                  if name in ("Virtual.credit", "Virtual.debit")) == ["Virtual.credit",
                                                                      "Virtual.debit"]


def test_threads_that_the_jdk_does_not_track_have_a_warning(command):
    report, truth = shops.trace_scene(*command(25, "-Djdk.trackAllThreads=false"), "lock")
    assert any(text.startswith("Not seen") and "trackAllThreads" in text
               for text in report["warnings"])
    assert report["locks"][0]["wait_total_ns"] == pytest.approx(truth["wait"],
                                                                rel=shops.TOTAL_TOLERANCE)


@pytest.mark.parametrize("version", [21, 25])
def test_zgc_has_a_warning_and_no_tasks(command, version):
    text, _ = shops.trace_text(*command(version, "-XX:+UseZGC"), "lock", options=["--json"])
    assert any(warning.startswith("Not seen") and "ZGC" in warning
               for warning in json.loads(text)["warnings"])
    assert "[virtual thread]" not in text


def test_a_hundred_thousand_threads_are_sampled_on_time(command):
    with shops.ready(*command(25), "crowd") as java:
        start = time.monotonic()
        report = json.loads(lockprof("--json", "-d", "2", "-p", str(java.pid))[0])
        assert time.monotonic() - start < 5
    assert any("sample" in text for text in report["warnings"])
