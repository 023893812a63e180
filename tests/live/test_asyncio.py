"""asyncio's tasks and its event loop. tests/real runs the same on other versions than Debian's."""

import json
import re
import subprocess
import time

import pytest

import shops
import watching
from harness import BUILD, DEFAULT_BUDGET, TIMEOUT_S, functions, lockprof
from test_python import DEBIAN_PYTHON

BAZAAR = shops.PROGRAMS / "bazaar.py"
PROBE = BUILD / "tests/unit/asyncio_probe"
WAITS = {
    "sleep": "main former holder wrapped-holder manual-holder later user-1 user-2 notifier sleep "
             "generator member",
    "lock": "lock wrapped manual twice semaphore behind-notifier timed timeout",
    "join": "wait_for group join gather-one gather wait", "permit": "permit", "take": "get",
    "put": "put", "condition": "condition", "event": "event", "future": "future",
    "read": "read recv", "write": "drain",
}
# For each waiter, its holders: the task, the function that took the lock, and whether it is sure.
HOLDS = {
    "lock": [("holder", "hold", True)], "wrapped": [("wrapped-holder", "hold", True)],
    "manual": [("manual-holder", "hold_by_hand", False)], "twice": [("twice", "hold_twice", True)],
    "semaphore": [("user-1", "hold", True), ("user-2", "hold", True)], "permit": [],
    "behind-notifier": [("notifier", "hold", True)],
}


class Look:
    """lockprof's list of a program that stands still, beside the program's own."""

    def __init__(self, program):
        print(file=program.stdin, flush=True)
        dump = json.loads(program.stdout.readline())
        self.facts, self.dumped, self.began_s = dump["facts"], dump["tasks"], time.monotonic()
        text = subprocess.check_output([PROBE, str(program.pid)], text=True, timeout=TIMEOUT_S)
        self.ended_s = time.monotonic()
        rows = [json.loads(line) for line in text.splitlines()]
        self.names = {task["id"]: name for name, task in self.dumped.items()}
        self.holds = [row for row in rows if "held" in row]
        tasks = [row for row in rows if "id" in row]
        for task in tasks:
            task["stack"] = [[name.split(".")[-1], line] for name, line in task["stack"]]
        self.tasks = {self.names[task["id"]]: task for task in tasks if task["id"] in self.names}
        self.callbacks = [task for task in tasks if task["id"] not in self.names]

    def each(self, field):
        return {name: task[field] for name, task in self.tasks.items() if task[field]}

    def holders(self, waiter):
        holds = [(self.names[hold["task"]], hold) for hold in self.holds
                 if hold["held"] == self.tasks[waiter]["resource"]]
        return sorted((name, self.tasks[name]["stack"][hold["frame"]][0], hold["is_sure"])
                      for name, hold in holds)

    def check_stacks(self, *but):
        """Python does not say which generator an `async for` or a manager is running."""
        assert self.tasks.keys() == self.dumped.keys()
        for name in self.tasks.keys() - {"generator", "wrapped", *but}:
            assert self.tasks[name]["stack"] == self.dumped[name]["stack"], name


def look_at(*command):
    with shops.ready(*command) as program:
        return Look(program)


def check_zoo(look, **differences):
    expected = {name: wait for wait, names in WAITS.items() for name in names.split()}
    assert expected.keys() - look.dumped.keys() <= {"timeout", "group", "member"}
    assert look.each("wait") == {name: expected[name] for name in look.dumped} | differences
    look.check_stacks(*differences)
    assert [name for name, _ in look.tasks["generator"]["stack"][-4:]] == [
        "sleep", "idle", "produce", "consume"]
    assert {waiter: look.holders(waiter) for waiter in HOLDS} == HOLDS
    assert look.tasks["lock"]["resource"] == look.facts["lock"] and not look.callbacks
    assert [look.tasks[name]["type"] for name in ("lock", "semaphore")] == ["asyncio_lock", "pool"]
    assert look.each("capacity") == {"put": 3, "semaphore": 2}
    assert {name: look.names[task] for name, task in look.each("awaited").items()} == {
        "join": "sleep", "gather-one": "sleep", "wait": "sleep", "wait_for": "timed",
        **({"group": "member"} if "group" in look.dumped else {})}
    assert look.each("has_timeout").keys() - {"timed"} == {"wait_for", "timeout"} & {*look.dumped}


def check_total(row, truth):
    print(f"{row['wait_total_ns'] / truth['wait']:.3f} of the program's own total")
    assert row["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)


def check_lock(python, scene, lock_type, *options):
    report, truth = shops.trace_scene(python, BAZAAR, scene, *options)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (lock_type, f"{scene} in renew")
    check_total(lock, truth)
    assert shops.share(lock["holders"], "blame_ns", "renew") >= shops.LEAST_SHARE
    assert not report["deadlocks"]


class AsyncioChecks:
    @pytest.mark.parametrize("options", [[], ["pure"]], ids=["c", "pure"])
    def test_each_task_has_its_wait_its_stack_and_its_holders(self, python, options):
        look = look_at(python, BAZAAR, "zoo", *options)
        check_zoo(look)
        assert [look.tasks[name]["fd"] for name in ("read", "drain", "recv")] == [
            look.facts[name] for name in ("stream", "stream", "socket")]

    def test_busy_loop_keeps_ready_tasks_and_callbacks_waiting(self, python):
        look = look_at(python, BAZAAR, "stuck")
        assert look.each("wait") == {"main": "runs", "lock": "lock", "sleep": "sleep",
                                     "woken": "ready", "overdue": "ready", "new": "ready"}
        assert look.each("thread") == dict.fromkeys(["main", "woken", "overdue", "new"],
                                                    look.facts["thread"])
        assert [(task["wait"], task["stack"][0][0]) for task in look.callbacks] == [
            ("ready", "ring")] * 2
        assert look.holders("lock") == [("main", "stuck", False)]
        late_s = look.tasks["overdue"]["age_ns"] / 1e9
        assert look.began_s <= look.facts["due_s"] + late_s <= look.ended_s + 0.2

    def test_damaged_memory_is_survived(self, python):
        for scene in "zoo", "stuck":
            with shops.ready(python, BAZAAR, scene) as program:
                counts = subprocess.check_output([PROBE, str(program.pid), "70"],
                                                 timeout=TIMEOUT_S).split()
            assert len(counts) == 210 and len(set(counts)) > 3, "the damage must reach the tasks"

    def test_lock_is_first_with_the_programs_own_total(self, python):
        check_lock(python, "lock", "asyncio_lock")

    @pytest.mark.alone
    def test_blocking_call_holds_the_loop_for_as_long_as_tasks_are_late(self, python):
        report, truth = shops.trace_scene(python, BAZAAR, "block")
        loop = report["blocked"][0]
        assert loop["kind"] == "loop"
        check_total(loop, truth)
        assert shops.share(loop["ended_by"], "blame_ns", "render") >= shops.LEAST_SHARE


class TestDebianPython(AsyncioChecks):
    @pytest.fixture
    def python(self):
        return DEBIAN_PYTHON


@pytest.mark.alone
def test_a_library_that_keeps_the_loop_is_named_after_the_function_that_calls_it():
    text = lockprof("-d", "2", "--", DEBIAN_PYTHON, BAZAAR.with_name("hashing_loop.py"))[0]
    assert "kept by verify." in " ".join(text.split()), text
    assert re.search(r"#1 event loop .*\n(.*\n)*  holders +\d+%  verify \(hashing_loop.py:8\)",
                     text), text


def test_opposite_transfers_are_a_deadlock():
    with shops.ready(DEBIAN_PYTHON, BAZAAR, "deadlock") as program:
        shops.play(program)
        report = json.loads(lockprof("--json", "-d", "1", "-p", str(program.pid))[0])
    (deadlock,) = report["deadlocks"]
    assert [functions(member["stack"])[-1] for member in deadlock["threads"]] == ["transfer"] * 2


def test_hundred_thousand_tasks_are_estimated_from_a_sample():
    with shops.ready(DEBIAN_PYTHON, BAZAAR, "lock", "throng") as program:
        report = json.loads(lockprof("--json", "--offcpu", "-d", "1", "-p", str(program.pid))[0])
    asleep_ns = sum(row["time_ns"] for row in report["stacks"] if "idle" in functions(row["stack"]))
    assert asleep_ns / report["duration_ns"] == pytest.approx(100_000, rel=0.25)


def test_deadlock_stays_in_the_metrics_between_lists():
    """The budget may space the lists further apart than the slices."""
    with shops.ready(DEBIAN_PYTHON, BAZAAR, "deadlock") as program:
        shops.play(program)
        with watching.watch(DEFAULT_BUDGET, "-i", "100ms", "-p", program.pid) as watch:
            watch.scrape_until(lambda metrics: metrics.sum("lockprof_deadlocks"))
            counts = set()
            for _ in range(20):
                time.sleep(0.1)
                counts.add(watch.scrape().sum("lockprof_deadlocks"))
    assert counts == {1}
