"""The list of goroutines, and the holders of their locks. tests/real has other versions of Go."""

import collections
import contextlib
import json
import os
import random
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

import shops
from harness import BUILD, TIMEOUT_S, functions, tracing
from test_go import DEBIAN_GO, build

PROBE = BUILD / "tests/unit/go_probe"
# Holders are sought for a limited time in each list, so on a loaded machine it takes several.
LISTS = 30
WAITS = {
    "sends": "put", "sendsEmpty": "permit", "sendsBool": "permit", "receives": "take",
    "receivesTriple": "take", "receivesDone": "event", "receivesNil": "event",
    "receivesTimer": "sleep", "selectsNothing": "event", "sleeps": "sleep", "awaitsGroup": "join",
    "awaitsCond": "condition", "reads": "read", "writes": "write", "selectsSend": "put",
    "selectsOne": "take", "selectsTwo": "select", "selectsTimers": "sleep", "main": "runs",
}
# By the function that waits: its kind of lock, the function that took that, and how surely.
HOLDS = {
    "main.wantsGlobal": ("go_mutex", [("main.holdsGlobal", "sure")]),
    "main.wantsOnce": ("go_mutex", [("sync.(*Once).doSlow", "sure")]),
    "main.wantsDeferred": ("go_mutex", [("main.holdsDeferred", "sure")]),
    "main.wantsParent": ("go_mutex", [("main.holdsParent", "sure")]),
    "main.wantsInLoop": ("go_mutex", [("main.holdsInLoop", "sure")]),
    "main.wantsWriting": ("go_rwmutex", [("main.holdsWriting", "sure")]),
    "main.wantsReading": ("go_rwmutex", [("main.holdsReading", "shared")]),
    "main.wantsLeaked": ("go_mutex", []),
}

Line = collections.namedtuple("Line", "kind resource capacity fd_plus_one thread stack")


def probe(pid, *numbers):
    return subprocess.run([PROBE, str(pid), *map(str, numbers)], stdout=subprocess.PIPE, text=True,
                          errors="replace", check=True, timeout=TIMEOUT_S).stdout.splitlines()


def parse_list(output):
    """Returns the tasks and the holds."""
    lines = {"task": [], "hold": []}
    for what, kind, *rest in (line.split("\t") for line in output):
        lines[what].append(Line(kind, *map(int, rest[:4]), rest[4:]))
    return lines["task"], lines["hold"]


def read_list(pid, lists=LISTS):
    return parse_list(probe(pid, lists))


@contextlib.contextmanager
def played(program, *arguments):
    with shops.ready(program, *arguments) as shop:
        shops.play(shop)
        yield shop


def holders_by_waiter(tasks, holds):
    return {task.stack[-1]: (task.kind, [(hold.stack[0], hold.kind) for hold in holds
                                         if hold.resource == task.resource])
            for task in tasks if task.kind.startswith("go_")}


class GoroutineChecks:
    def test_each_wait_has_its_kind_and_the_runtimes_goroutines_are_left_out(self, go, kind):
        with played(build(go, kind, "goroutines"), "waits") as shop:
            tasks, _ = read_list(shop.pid)
            by_start = {task.stack[-1].removeprefix("main."): task for task in tasks}
            assert {start: task.kind for start, task in by_start.items()} == WAITS
            assert len(tasks) == len(WAITS)
            fd = by_start["reads"].fd_plus_one - 1
            assert os.readlink(f"/proc/{shop.pid}/fd/{fd}").startswith("socket:")
            assert by_start["writes"].fd_plus_one == fd + 1
            call = Path(f"/proc/{shop.pid}/task/{by_start['main'].thread}/syscall").read_text()
            assert call.split()[1] == "0x0", "main's thread reads its input"
        assert (by_start["sends"].capacity, by_start["sendsBool"].capacity) == (0, 1)

    def test_holders_are_found_and_those_that_have_unlocked_are_not(self, go, kind):
        with played(build(go, kind, "goroutines"), "holds") as shop:
            assert holders_by_waiter(*read_list(shop.pid)) == HOLDS

    def test_opposite_transfers_are_a_deadlock_without_those_behind_them(self, go, kind):
        with played(build(go, kind, "goroutines"), "deadlock") as shop:
            report = trace_json(shop, "-d", "1")
        (deadlock,) = report["deadlocks"]
        assert sorted(functions(member["stack"])[-2:] for member in deadlock["threads"]) == [
            ["main.transfer", "main.pay"], ["main.transfer", "main.refund"]]


def trace_json(shop, *options):
    with tracing("--json", *options, "-p", str(shop.pid)) as terminal:
        return json.loads(terminal.finish())


def check_pool(go, scene, function):
    report, truth = shops.trace_scene(build(go, "stripped", "goroutines"), scene)
    lock = report["locks"][0]
    print(f"{lock['wait_total_ns'] / truth['wait']:.3f} of the program's own total")
    assert lock["name"] == f"pool in {function}"
    assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)


@pytest.mark.parametrize("kind", ["stripped", "cgo"])
class TestDebianGo(GoroutineChecks):
    @pytest.fixture
    def go(self):
        return DEBIAN_GO


@pytest.mark.alone
@pytest.mark.parametrize("scene, function", [
    ("permit", "main.usePermit"), ("cond", "main.useVacancy"), ("sql", "main.useDatabase")])
def test_pool_is_first_with_the_programs_own_total(scene, function):
    check_pool(DEBIAN_GO, scene, function)


def test_holders_are_found_outside_a_sample_of_a_hundred_thousand():
    with played(build(DEBIAN_GO, "stripped", "goroutines"), "holds", "throng") as shop:
        tasks, holds = read_list(shop.pid, 200)
    assert 900 < len(tasks) < 1100
    assert sorted((hold.stack[0], hold.kind) for hold in holds) == sorted(
        holder for _, holders in HOLDS.values() for holder in holders)


def test_deadlock_is_found_at_once_among_a_hundred_thousand():
    with played(build(DEBIAN_GO, "stripped", "goroutines"), "deadlock", "throng") as shop:
        _, holds = read_list(shop.pid, 5)
    assert sorted(hold.stack[-1] for hold in holds) == ["main.pay", "main.refund"]


def heap_words(pid):
    """The address and value of each word in use, in the heap that has goroutines and stacks."""
    mapping = re.search(r"^(c000000000)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M)
    start, end = (int(number, 16) for number in mapping.groups())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        words = struct.iter_unpack("Q", memory.read(min(end - start, 4 << 20)))
    return [(start + 8 * index, word) for index, (word,) in enumerate(words) if word]


def test_damaged_memory_is_survived():
    chance, counts = random.Random(1), set()
    with played(build(DEBIAN_GO, "stripped", "goroutines"), "all") as shop:
        shop.send_signal(signal.SIGSTOP)
        words = heap_words(shop.pid)
        with open(f"/proc/{shop.pid}/mem", "r+b", buffering=0) as memory:
            for _ in range(int(os.environ.get("LOCKPROF_GO_DAMAGES", 20))):
                damaged = chance.sample(words, len(words) // chance.choice([10, 30, 100]))
                for address, word in damaged:
                    wrong = chance.choice([0, 2**64 - 1, address, word ^ 1 << chance.randrange(64),
                                           *chance.choice(words)])
                    os.pwrite(memory.fileno(), struct.pack("Q", wrong), address)
                counts.add(len(probe(shop.pid, 2)))
                for address, word in damaged:
                    os.pwrite(memory.fileno(), struct.pack("Q", word), address)
    assert len(counts) > 3, "the damage must reach what is read"


def test_damaged_code_is_survived(tmp_path):
    """These functions do not run before the scene is played."""
    program = build(DEBIAN_GO, "plain", "goroutines")
    names = subprocess.check_output([DEBIAN_GO, "tool", "nm", program], text=True)
    addresses = [int(found, 16) for found in re.findall(r"(\w+) T main\.(?:holds|freed)", names)]
    start, end, loaded_at = min(addresses), max(addresses), 0x400000
    chance, answers = random.Random(1), set()
    for number in range(int(os.environ.get("LOCKPROF_GO_DAMAGES", 8))):
        image = bytearray(program.read_bytes())
        for _ in range(40):
            image[chance.randrange(start, end) - loaded_at] = chance.randrange(256)
        damaged = tmp_path / str(number)
        damaged.write_bytes(image)
        damaged.chmod(0o755)
        with shops.ready(damaged, "holds") as shop:
            answers.add(tuple(probe(shop.pid, start, end)))
        damaged.unlink()
    assert len(answers) > 3, "the damage must reach what is read"
