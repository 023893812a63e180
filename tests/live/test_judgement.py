"""Requests as the sockets show them, pools, and spinning. See also test_scenarios.py."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import harness
import watching
from answers import compile_to, holder, waiter
from harness import lockprof

CONVERSATION = [sys.executable, str(Path(__file__).parent / "programs/conversation.py")]
CLIENTS = 6
SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


def inside(process):
    return ["nsenter", f"--net=/proc/{process.pid}/ns/net"]


@contextlib.contextmanager
def conversation(mode):
    """The two sides are in network namespaces of their own, joined by a cable."""
    anchor = ["unshare", "--net", "sh", "-c", "echo; exec sleep 60"]
    with running(*anchor) as here, running(*anchor) as there:
        here.stdout.readline(), there.stdout.readline()
        subprocess.run([*inside(here), "ip", "link", "add", "cable", "type", "veth", "peer", "name",
                        "cable", "netns", str(there.pid)], check=True)
        for side, address in (here, SERVER_ADDRESS), (there, CLIENT_ADDRESS):
            for words in f"address add {address}/24 dev cable", "link set cable up":
                subprocess.run([*inside(side), "ip", *words.split()], check=True)
        with running(*inside(here), *CONVERSATION, "serve", mode, SERVER_ADDRESS) as server, \
                running(*inside(there), *CONVERSATION, "ask", mode, SERVER_ADDRESS) as client:
            port = server.stdout.readline()
            client.stdin.write(port)
            assert server.stdout.readline() == client.stdout.readline() == "ready\n"
            yield server, client, int(port)


def trace(process, *options, status=0):
    return json.loads(lockprof("--json", "-p", str(process.pid), "-d", "1.5", *options,
                               status=status)[0])


@pytest.mark.parametrize("mode, unanswered", [("answered", 0), ("unanswered", CLIENTS)])
def test_requests_of_remote_clients_are_counted(mode, unanswered):
    with conversation(mode) as (server, _, _):
        report = trace(server, "--fail-on-stuck")
    assert (report["requests"]["unanswered"], report["requests"]["in_backlog"]) == (unanswered, 0)
    assert report["verdict"]["kind"] == ("unseen" if unanswered else "idle")
    if unanswered:
        assert 1.4e9 < report["requests"]["oldest_ns"] < 30e9


@pytest.mark.parametrize("mode", ["stream", "stream-read-in-spells"])
def test_client_that_only_ever_sends_has_no_request(mode):
    with conversation(mode) as (server, _, _):
        report = trace(server, "--fail-on-stuck")
    assert report["requests"]["unanswered"] <= 1
    assert not report["blocked"]


def test_watch_serves_a_backlog_that_nobody_accepts_as_stuck():
    with conversation("backlog") as (server, _, _), \
            watching.watch("-i", "200ms", "-p", server.pid) as watch:
        metrics = watch.scrape_until(lambda seen: seen.sum("lockprof_longest_stuck_seconds"))
    assert [metrics.sum(f"lockprof_{name}") for name in (
        "stuck_locks", "unanswered_requests", "backlog_requests")] == [1, CLIENTS, CLIENTS]
    assert metrics.sum("lockprof_blocked_seconds_total", kind="backlog") > 0


def test_backlog_that_nobody_accepts_is_a_hang():
    with conversation("backlog") as (server, _, port):
        report = trace(server, "--fail-on-stuck", status=3)
    assert report["requests"]["unanswered"] == report["requests"]["in_backlog"] == CLIENTS
    assert report["verdict"]["kind"] == "blocked"
    assert f"{SERVER_ADDRESS}:{port}" in [(entry["peer"] or {}).get("address")
                                          for entry in report["blocked"]]


def test_lone_client_with_no_reply_may_be_polling_for_work():
    with conversation("unanswered") as (_, client, _):
        report = trace(client, "--fail-on-stuck")
    assert report["verdict"]["kind"] == "unseen" and report["requests"] is None
    assert [(sleep["judgement"], sleep["where"].split(" < ")[1]) for sleep in report["sleeps"]] == [
        ("unknown", "ask")]
    assert report["thread_time"]["unknown_ns"] == pytest.approx(report["duration_ns"], rel=0.1)


@pytest.mark.alone
def test_gain_of_a_pool_is_what_a_larger_one_gives():
    small = harness.launch("pool", seconds=2)
    large = harness.launch("pool", "-m", "large", seconds=2)
    measured = int(large.truths[0]["calls"]) / int(small.truths[0]["calls"])
    assert small.report["locks"][0]["type"] == "pool"
    assert small.report["locks"][0]["gain"]["factor"] == pytest.approx(measured, rel=0.2)
    assert large.report["verdict"]["kind"] == "idle"


def test_offcpu_calls_a_full_queue_blocked():
    run = harness.launch("full_queue", options=["--offcpu"])
    blocked_ns = sum(row["time_ns"] for row in run.report["stacks"] if row["reason"] == "blocked"
                     and "log_event" in harness.functions(row["stack"]))
    assert blocked_ns == pytest.approx(int(run.truths[0]["wait_ns"]), rel=0.1)


def test_verbose_report_gives_the_reason_for_each_judgement():
    text = " ".join(harness.launch("accept_mutex", form="-v").output.split())
    assert "the lock's holder waits for work, and so would they" in text
    assert "it waits for a connection" in text


@pytest.fixture(scope="module")
def spinners(tmp_path_factory):
    return harness.compile_with_harness("spinners", tmp_path_factory.mktemp("spinners"))


@pytest.mark.alone
@pytest.mark.parametrize("mode, lock_type", [("tas", "user_spin"), ("ticket", "user_spin"),
                                             ("trylock", "polled_lock")])
def test_lock_that_stays_in_user_space_is_estimated(spinners, mode, lock_type):
    text, stdout, _ = lockprof("--json", "--", spinners, "-m", mode, "-d", "3")
    report = json.loads(text)
    lock = report["locks"][0]
    assert (report["verdict"]["kind"], lock["type"]) == ("locks", lock_type) and lock["estimated"]
    assert waiter(lock, "enter_by") == "enter_by"
    # About thirty sightings of each thread.
    assert lock["wait_total_ns"] == pytest.approx(int(harness.parse_truth(stdout)[0]["wait_ns"]),
                                                  rel=0.25)


@pytest.mark.alone
def test_polled_lock_has_its_total_without_the_hooks(spinners):
    text, stdout, _ = lockprof("--json", "--budget", "0.5%", "--", spinners, "-m", "trylock",
                               "-d", "6")
    lock = json.loads(text)["locks"][0]
    assert lock["type"] == "polled_lock"
    assert lock["wait_total_ns"] == pytest.approx(int(harness.parse_truth(stdout)[0]["wait_ns"]),
                                                  rel=0.25)


@pytest.mark.alone
def test_poller_that_has_just_woken_is_no_holder(spinners):
    lock = json.loads(lockprof("--json", "--", spinners, "-m", "trylock", "-d", "3")[0])["locks"][0]
    assert not [row for row in lock["holders"] if row["blame_ns"] > lock["wait_total_ns"] / 10
                and "enter_by_polling" in harness.functions(row["stack"])]
    assert holder(lock, "update") == "update"


@pytest.mark.alone
def test_spinlock_that_nobody_waits_for_is_none(spinners):
    report = json.loads(lockprof("--json", "--", spinners, "-m", "alone", "-d", "1")[0])
    assert report["verdict"]["kind"] == "cpu"
    assert "user_spin" not in [lock["type"] for lock in report["locks"]]


def test_deadlock_through_the_gil_is_found(tmp_path):
    program = compile_to(tmp_path / "gil_cycle", "cc", "-g", "-pthread",
                         Path(__file__).parent / "programs/gil_cycle.c")
    with running(program, f"libpython3.{sys.version_info.minor}.so.1.0") as process:
        assert process.stdout.readline() == "ready\n"
        report = trace(process, "--fail-on-deadlock", status=3)
    names = {lock["id"]: lock["name"] for lock in report["locks"]}
    deadlock, = report["deadlocks"]
    assert {names[thread["waits_for"]] for thread in deadlock["threads"]} == {"GIL", "cache_lock"}


@pytest.mark.parametrize("family, address, kind", [("AF_INET", ("127.0.0.1", 0), "idle"),
                                                   ("AF_UNIX", "", "unseen")])
def test_only_a_server_gets_an_all_clear_from_having_no_requests(family, address, kind):
    program = (f"import socket, threading; s = socket.socket(socket.{family}); s.bind({address!r});"
               "s.listen(); threading.Thread(target=lambda: threading.Event().wait()).start();"
               "print(flush=True)")
    with running(sys.executable, "-c", program) as process:
        process.stdout.readline()
        assert trace(process)["verdict"]["kind"] == kind
