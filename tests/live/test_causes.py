"""Waits that are followed into other processes. See also test_scenarios.py and test_postgres.py."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness
from harness import DEFAULT_BUDGET, functions, lockprof
from serving import await_true

PROGRAMS = Path(__file__).parent / "programs"
FRONT, PROXY, BACK, OTHER = (f"127.0.0.1:{port}" for port in (7001, 7002, 7003, 7004))


class Network:
    """A network namespace, and the tiers that are started in it."""

    def __init__(self, stack):
        self.stack = stack
        self.anchor = self.run("unshare", "--net", "sh", "-c",
                               "ip link set lo up; echo ready; exec sleep 100")
        self.inside = ["nsenter", f"--net=/proc/{self.anchor.pid}/ns/net"]

    def run(self, *command):
        process = self.stack.enter_context(harness.started(command))
        harness.read_until_ready(process)
        return process

    def start(self, *words):
        return self.run(*self.inside, sys.executable, PROGRAMS / "tiers.py", *map(str, words))

    def ip(self, words):
        subprocess.run([*self.inside, "ip", *words.split()], check=True)

    def join(self, other, subnet):
        """This side gets SUBNET.1, and the other SUBNET.2."""
        cable = "cable" + subnet.replace(".", "")
        self.ip(f"link add {cable} type veth peer name {cable} netns {other.anchor.pid}")
        for side, host in (self, 1), (other, 2):
            side.ip(f"address add {subnet}.{host}/24 dev {cable}")
            side.ip(f"link set {cable} up")


@pytest.fixture(name="stack")
def exit_stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(name="network")
def one_network(stack):
    return Network(stack)


def trace(process, *options, status=0):
    return json.loads(lockprof("--json", "-p", str(process.pid), "-d", "2", *options,
                               status=status)[0])


def pids_of(report):
    return [step["pid"] for step in report["cause"]["path"]]


def last_functions(report):
    return functions(report["cause"]["path"][-1]["stack"])


def count_switches(process):
    return [[line for line in (task / "status").read_text().splitlines() if "ctxt" in line]
            for task in sorted(Path(f"/proc/{process.pid}/task").iterdir())]


def test_a_wait_is_followed_through_a_proxy_and_three_network_namespaces(stack):
    web, middle, store = Network(stack), Network(stack), Network(stack)
    web.join(middle, "192.0.2")
    middle.join(store, "198.51.100")
    backend = store.start("backend", "198.51.100.2:7003")
    proxy = middle.start("proxy", "192.0.2.2:7002", "198.51.100.2:7003")
    front = web.start("front", FRONT, "192.0.2.2:7002")
    web.start("load", FRONT, 4, "recount_shelves")
    time.sleep(0.5)
    before = count_switches(backend)
    report = trace(front, DEFAULT_BUDGET, "--fail-on-stuck", status=3)
    assert pids_of(report) == [front.pid, proxy.pid, backend.pid]
    assert "recount_shelves" in last_functions(report)
    assert report["blocked"][0]["peer"] == {"address": "192.0.2.2:7002", "pid": proxy.pid,
                                            "comm": "python3"}
    assert count_switches(backend) == before, "a process that is reached is not even woken"


def test_an_event_loop_that_waits_on_a_unix_socket_is_followed_in_a_recording(network, tmp_path):
    backend = network.start("backend", tmp_path / "socket")
    proxy = network.start("proxy", PROXY, tmp_path / "socket")
    network.start("load", PROXY, 4, "recount_shelves")
    subprocess.run([harness.LOCKPROF, "record", "-q", "-p", str(proxy.pid), "-d", "2", "-o",
                    tmp_path / "run"], check=True, timeout=harness.TIMEOUT_S)
    text = subprocess.check_output([harness.LOCKPROF, "report", tmp_path / "run"], text=True)
    assert f"(pid {backend.pid}), which" in " ".join(text.split()) and "recount_shelves" in text
    assert text.splitlines()[-1].startswith(f"Next: see why pid {backend.pid} sleeps")


def test_of_two_backends_the_slow_one_has_the_blame(network):
    network.start("backend", OTHER)
    slow = network.start("backend", BACK)
    front = network.start("front", FRONT, f"{OTHER}=quick", f"{BACK}=slow")
    network.start("load", FRONT, 4, "any")
    report = trace(front)
    replies = [entry for entry in report["blocked"] if entry["kind"] == "reply"]
    assert replies[0]["peer"]["pid"] == pids_of(report)[-1] == slow.pid
    assert replies[0]["wait_total_ns"] >= 0.9 * sum(entry["wait_total_ns"] for entry in replies)


@pytest.mark.alone
@pytest.mark.parametrize("tier", [0, 1, 2])
def test_healthy_tiers_under_load_raise_no_alarm(network, tier):
    tiers = [network.start("backend", BACK), network.start("front", FRONT, BACK),
             network.start("proxy", PROXY, FRONT)]
    network.start("load", PROXY, 16, "quick")
    report = trace(tiers[tier], DEFAULT_BUDGET, "--fail-on-stuck")
    assert report["verdict"]["kind"] != "blocked" and report["cause"] is None, report["verdict"]


def test_the_other_clients_of_a_backend_are_not_blamed(network):
    backend = network.start("backend", BACK)
    front = network.start("front", FRONT, BACK)
    network.start("load", FRONT, 2, "recount_shelves")
    time.sleep(0.5)
    network.start("load", BACK, 20, "export_catalogue")
    report = trace(front)
    assert pids_of(report) == [front.pid, backend.pid]
    assert "export_catalogue" not in json.dumps(report)


def test_the_holder_of_a_lock_that_records_none_is_a_suspect(network):
    backend = network.start("backend", BACK)
    network.start("load", BACK, 1, "export_catalogue")
    network.start("load", BACK, 4, "post_entry")
    time.sleep(0.6)
    report = trace(backend)
    assert [step["is_suspect"] for step in report["cause"]["path"]] == [False, True]
    assert "recount_shelves" in last_functions(report)


def test_a_stopped_backend_is_named_with_the_command_that_resumes_it(network):
    backend = network.start("backend", BACK)
    front = network.start("front", FRONT, BACK)
    backend.send_signal(signal.SIGSTOP)
    network.start("load", FRONT, 3, "quick")
    assert trace(front)["verdict"]["step"] == f"kill -CONT {backend.pid}"


def test_a_peer_on_another_machine_is_named_by_its_address(stack, network):
    network.join(Network(stack), "192.0.2")
    network.ip("neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev cable19202")
    front = network.start("front", FRONT, "192.0.2.9:5999")
    network.start("load", FRONT, 3, "quick")
    report = trace(front)
    assert report["cause"]["text"] == "The cause is on another machine, at 192.0.2.9:5999."
    assert "lockprof -p PID" in report["verdict"]["step"]


@pytest.mark.alone
def test_the_path_stops_at_a_peer_with_too_many_sockets(network):
    backend = network.start("backend", BACK, 17_000)
    assert backend.stdout.readline() == "full\n"
    front = network.start("front", FRONT, BACK)
    network.start("load", FRONT, 3, "recount_shelves")
    assert trace(front)["cause"]["text"] == (
        f"The path stops at python3 (pid {backend.pid}): it has over 16000 sockets.")


def test_no_follow_looks_at_no_other_process(network):
    backend = network.start("backend", BACK)
    front = network.start("front", FRONT, BACK)
    network.start("load", FRONT, 3, "recount_shelves")
    report = trace(front, "--no-follow")
    assert report["verdict"]["kind"] == "blocked" and report["cause"] is None
    assert report["blocked"][0]["peer"] == {"address": BACK, "pid": None, "comm": None}
    assert pids_of(trace(front)) == [front.pid, backend.pid]


@pytest.mark.parametrize("mode", ["read", "wait"])
def test_a_parent_and_a_child_that_wait_for_each_other_are_a_deadlock(mode):
    with harness.started([sys.executable, PROGRAMS / "two_pipes.py", mode]) as parent:
        child = int(parent.stdout.readline())
        report = trace(parent, "--fail-on-stuck", status=3)
    deadlock, = report["deadlocks"]
    assert {(thread["tid"], thread["held_by"]) for thread in deadlock["threads"]} == {
        (parent.pid, child), (child, parent.pid)}
    assert any("convert" in functions(thread["stack"]) for thread in deadlock["threads"])
    assert report["verdict"]["kind"] == "blocked"


FORKS = """
import os, sys, time
def fork(seconds):
    if not os.fork():
        time.sleep(seconds)
        os._exit(0)
fork(100)
os.spawnlp(os.P_NOWAIT, "sleep", "sleep", "100")
print("ready", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
fork(100)
time.sleep(100)
"""


@pytest.mark.parametrize("option, threads, untraced", [
    ([], 3, 1), (["--no-children"], 1, 3), (["--children"], 4, 0)])
def test_a_process_is_traced_with_its_workers_present_and_future(tmp_path, option, threads,
                                                                 untraced):
    def children():
        return subprocess.check_output(["ps", "-o", "comm=", "--ppid", str(master.pid)]).split()

    with harness.started([sys.executable, "-c", FORKS, tmp_path / "go"]) as master:
        harness.read_until_ready(master)
        await_true(lambda: b"sleep" in children(), "the other program")
        with harness.tracing("--json", "-p", str(master.pid), *option) as terminal:
            (tmp_path / "go").touch()
            await_true(lambda: len(children()) == 3, "the second worker")
            terminal.press_ctrl_c()
            report = json.loads(terminal.finish())
    assert (report["thread_count"], report["untraced_children"]) == (threads, untraced)
    assert report["target"].endswith("and 1 worker") == (not option)
