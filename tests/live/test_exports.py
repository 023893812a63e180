"""--pprof, --callgrind, --dot and --timeline, read by the tools that they are for."""

import collections
import gzip
import json
import os
import re
import subprocess
import tempfile
import xml.etree.ElementTree as ElementTree

import pytest

import harness
from harness import LOCKPROF, TIMEOUT_S

SVG = "{http://www.w3.org/2000/svg}"
# Each would end a string, a line or a label in one of the formats. Then how it is to be shown.
HOSTILE = b'(1) a"];x->y[b\\N&lt;<b>\nfn=(9) \x1b[2J\xff\\'
HOSTILE_SHOWN = '(1) a"];x->y[b\\N&lt;<b>\\x0afn=(9) \\x1b[2J\\xff\\'

RECURSION = """
#include <unistd.h>
__attribute__((noipa)) void descend(int depth)
{
    if (depth) descend(depth - 1); else usleep(50000);
    __asm__ volatile("");
}
int main(void) { descend(3); }
"""


def tool(*command, data=None):
    """The output of a program that must have nothing to complain of."""
    # callgrind_annotate lists a function twice if its source is under the current folder.
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(command, input=data, capture_output=True, cwd=folder,
                                timeout=TIMEOUT_S)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


class Recording:
    def __init__(self, folder, options, command):
        self.path = folder / "run.lockprof"
        subprocess.run([harness.built(LOCKPROF), "record", "-q", "-o", self.path, *options, "--",
                        *command], check=True, cwd=harness.BUILD, stdout=subprocess.DEVNULL,
                       timeout=TIMEOUT_S)
        self.report = json.loads(self.export(".json").read_text())
        self.locks = {lock["name"]: lock for lock in self.report["locks"]}

    def export(self, extension, *options):
        path = self.path.with_suffix(extension)
        subprocess.run([LOCKPROF, "report", "-q", self.path, "-o", path, *options], check=True,
                       timeout=TIMEOUT_S)
        return path

    def total_ns(self):
        return (sum(lock["wait_total_ns"] for lock in self.report["locks"])
                + sum(row["time_ns"] for row in self.report.get("stacks", [])))


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("chain"), [],
                     harness.workload_command("chain", seconds=0.4))


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("wall"), ["--offcpu", "--oncpu", "-F", "999"],
                     harness.workload_command("time_split", seconds=0.3))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The program, its threads, its lock and the function that waits all have hostile names."""
    folder = tmp_path_factory.mktemp("hostile")
    source, *args = harness.workload_command("chain", seconds=0.2)
    program = os.fsencode(folder) + b"/" + HOSTILE
    tool("objcopy", "--strip-debug", "--redefine-sym", b"session_lookup=" + HOSTILE,
         "--redefine-sym", b"session_lock=L" + HOSTILE, source, program)
    return Recording(folder, [], [program, *args])


def pprof_top(path, *options):
    """The total, and each function's flat and cumulative value."""
    text = tool("go", "tool", "pprof", "-top", "-nodefraction=0", *options, path).decode()
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*?)(?: \(.*inline\))?$", text,
                      re.M)
    total = re.search(r"of (\d+)\w* total", text)
    return int(total[1]), {name: (int(flat), int(cum)) for flat, cum, name in rows}


def annotate(path, *options):
    """The total in nanoseconds, and that of each function."""
    text = tool("callgrind_annotate", "--auto=no", "--threshold=100", "--show=Nanoseconds",
                "--show-percs=no", *options, path).decode()
    rows = {name: int(cost.replace(",", ""))
            for cost, name in re.findall(r"^ *([\d,]+)  (.*)$", text, re.M)}
    total = rows.pop("PROGRAM TOTALS")
    functions = collections.Counter()
    for name, cost in rows.items():
        functions[name.split(":", 1)[1].rsplit(" [", 1)[0]] += cost
    return total, functions


def draw(path):
    """The lines of each node's label by its first, and each edge's label by its ends."""
    groups = list(ElementTree.fromstring(tool("dot", "-Tsvg", path)).iter(f"{SVG}g"))

    def lines(kind):
        return {group.findtext(f"{SVG}title"): [line.text for line in group.iter(f"{SVG}text")]
                for group in groups if group.get("class") == kind}

    nodes = lines("node")
    edges = {tuple(nodes[end][0] for end in ends.split("->")): label[0].strip()
             for ends, label in lines("edge").items()}
    return {label[0]: label[1:] for label in nodes.values()}, edges


def under(sites, function, key):
    return sum(site[key] for site in sites if function in harness.functions(site["stack"]))


def waits_under(recording, function):
    return sum(under(lock["waiters"], function, "wait_ns") for lock in recording.report["locks"])


def test_pprof_has_the_reports_delay_and_contentions(chain):
    path = chain.export(".pprof")
    total, functions = pprof_top(path, "-unit=ns")
    assert total == chain.total_ns()
    assert functions["storage_write"] == (0, waits_under(chain, "storage_write"))
    assert pprof_top(path, "-contentions")[0] == sum(lock["contended"] or 0
                                                     for lock in chain.report["locks"])
    assert tool("go", "tool", "pprof", "-top", path).startswith(b"File: chain\n")


def test_pprof_labels_each_sample_with_its_lock_and_layer(chain):
    _, functions = pprof_top(chain.export(".pprof"), "-unit=ns", "-tagleaf=lock", "-tagroot=layer")
    assert functions["storage_lock"][0] == chain.locks["storage_lock"]["wait_total_ns"]
    assert functions["user"][1] == chain.report["layers"]["user"]["wait_total_ns"]


def test_holders_have_the_waiters_total(chain):
    blame_ns = sum(under(lock["holders"], "storage_compact", "blame_ns")
                   for lock in chain.report["locks"])
    total, functions = pprof_top(chain.export(".pprof", "--holders"), "-unit=ns")
    assert total == chain.total_ns()
    assert functions["storage_compact"][1] == pytest.approx(blame_ns, abs=100) and blame_ns
    total, functions = annotate(chain.export(".callgrind", "--holders"), "--inclusive=yes")
    assert total == chain.total_ns()
    assert functions["storage_compact"] == pytest.approx(blame_ns, abs=100)
    _, edges = draw(chain.export(".dot", "--holders"))
    assert ("storage_compact", "storage_lock") in edges
    assert ("storage_write", "storage_lock") not in edges


def test_callgrind_ranks_locks_and_charges_their_callers(chain):
    path = chain.export(".callgrind")
    total, own = annotate(path)
    assert total == sum(own.values()) == chain.total_ns()
    assert own["lock:session_lock"] == chain.locks["session_lock"]["wait_total_ns"]
    _, inclusive = annotate(path, "--inclusive=yes")
    assert inclusive["session_save"] == waits_under(chain, "session_save")


def test_recursion_is_counted_once(tmp_path):
    tool("gcc", "-O2", "-g", "-xc", "-", "-o", tmp_path / "deep", data=RECURSION.encode())
    deep = Recording(tmp_path, ["--offcpu"], [tmp_path / "deep"])
    _, inclusive = annotate(deep.export(".callgrind"), "--inclusive=yes")
    assert inclusive["descend"] == under(deep.report["stacks"], "descend", "time_ns")
    assert 50e6 <= inclusive["descend'4"] <= inclusive["descend"]
    nodes, edges = draw(deep.export(".dot"))
    assert ("descend", "descend") in edges
    assert 50 <= float(nodes["descend"][1].split()[0]) <= deep.total_ns() / 1e6 + 1


def test_dot_leads_from_waiters_through_locks_to_holders(chain):
    nodes, edges = draw(chain.export(".dot"))
    path = ["lookup_worker", "session_lookup", "session_lock", "session_save", "storage_write",
            "storage_lock", "storage_compact"]
    assert [edges[ends].startswith("held by") for ends in zip(path, path[1:])] == [
        False, False, True, False, False, True]
    share = round(100 * chain.locks["session_lock"]["wait_total_ns"] / chain.total_ns())
    assert nodes["session_lock"][0] == "pthread_mutex"
    assert nodes["session_lock"][1].endswith(f"({share}%)")
    assert "start_thread" not in nodes and "start_thread" in draw(chain.export(".dot", "-v"))[0]


def test_wall_clock_time_is_exported_with_its_reasons(wall):
    reasons = {row["reason"]: row["time_ns"] for row in wall.report["reasons"]}
    path = wall.export(".pprof")
    total, functions = pprof_top(path, "-unit=ns", "-tagroot=reason")
    assert total == wall.total_ns() and functions["cpu"][1] == reasons["cpu"]
    assert pprof_top(path, "-unit=ns", "-sample_index=runqueue")[0] == sum(
        row["runqueue_ns"] for row in wall.report["reasons"])
    total, own = annotate(wall.export(".callgrind"))
    assert total == sum(own.values()) == wall.total_ns() and own["reason:pipe"] == reasons["pipe"]
    nodes, edges = draw(wall.export(".dot"))
    assert ("read", "pipe") in edges and nodes["compute_steps"][-1].startswith("self ")
    assert len(draw(wall.export(".dot", "-n", "3"))[0]) == 3


def slices(timeline, verb):
    return [event for event in timeline["traceEvents"] if event["name"].startswith(verb)]


def test_timeline_has_each_long_wait_and_its_holder():
    run = harness.launch("chain", form="--timeline", seconds=0.4)
    timeline = json.loads(run.output)
    waits = slices(timeline, "wait for storage_lock")
    [truth] = [truth for truth in run.facts("lock") if truth["lock"] == "storage_lock"]
    assert sum(wait["dur"] for wait in waits) == pytest.approx(int(truth["wait_ns"]) / 1000,
                                                               rel=0.05)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(waits, waits[1:]))
    marks = {mark["bind_id"]: mark for mark in slices(timeline, "had held") if mark["flow_in"]}
    linked = [wait for wait in waits if wait.get("flow_out")]
    assert len(linked) > len(waits) / 2
    for wait in linked:
        mark = marks[wait["bind_id"]]
        assert mark["tid"] == wait["args"]["holder_tid"] != wait["tid"]
        assert mark["ts"] == pytest.approx(wait["ts"] + wait["dur"], abs=0.002)
        assert "storage_compact" in mark["args"]["holder_stack"]
    assert {event["tid"] for event in timeline["traceEvents"]} == {
        event["tid"] for event in slices(timeline, "thread_name")}


def test_timeline_of_a_recording_follows_the_filters(chain):
    timeline = json.loads(chain.export(".timeline", "-L", "storage_lock").read_text())
    assert {wait["name"] for wait in slices(timeline, "wait")} == {"wait for storage_lock"}


def test_timeline_of_a_hung_process_fills_the_window():
    with harness.started(harness.workload_command("deadlock", seconds=TIMEOUT_S)) as process:
        stuck = [truth for truth in harness.parse_truth(harness.read_until_ready(process))
                 if "stuck" in truth]
        output, _, _ = harness.lockprof("--timeline", "-p", str(process.pid), "-d", "0.2")
    waits = slices(json.loads(output), "wait for")
    assert {wait["tid"] for wait in waits} == {int(truth["stuck"]) for truth in stuck}
    assert all(wait["ts"] < 1e5 < wait["dur"] < 1e7 for wait in waits)


def test_pprof_of_a_live_trace_goes_clean_down_a_pipe(tmp_path):
    result = subprocess.run([harness.built(LOCKPROF), "--pprof", "--",
                             *harness.workload_command("sleepy_mutex", seconds=0.3)],
                            capture_output=True, check=True, timeout=TIMEOUT_S)
    [truth] = harness.parse_truth(result.stderr.decode())
    (tmp_path / "live.pprof").write_bytes(result.stdout)
    _, functions = pprof_top(tmp_path / "live.pprof", "-unit=ns", "-tagleaf=lock")
    assert functions[truth["lock"]][0] == pytest.approx(int(truth["wait_ns"]), rel=0.05)


def test_hostile_names_stay_text(hostile):
    lock_ns = hostile.report["locks"][0]["wait_total_ns"]
    path = hostile.export(".pprof")
    total, functions = pprof_top(path, "-unit=ns", "-tagleaf=lock", "-symbolize=none")
    assert total == hostile.total_ns() and functions["L" + HOSTILE_SHOWN][0] == lock_ns
    assert functions[HOSTILE_SHOWN][1] >= lock_ns * 0.9
    assert b"\x1b[2J" not in gzip.decompress(path.read_bytes())

    total, own = annotate(hostile.export(".callgrind"))
    assert total == sum(own.values()) == hostile.total_ns()
    assert own["lock:L" + HOSTILE_SHOWN] == lock_ns

    nodes, edges = draw(hostile.export(".dot"))
    assert (HOSTILE_SHOWN, "L" + HOSTILE_SHOWN) in edges and "y" not in nodes

    timeline = json.loads(hostile.export(".timeline").read_text())
    assert slices(timeline, "wait for L" + HOSTILE.decode(errors="replace"))


def test_a_report_without_waits_is_still_valid(chain):
    nothing = ["-L", "no_such_lock"]
    assert b"delay/nanoseconds" in tool("go", "tool", "pprof", "-raw",
                                        chain.export(".pprof", *nothing))
    assert b"PROGRAM TOTALS" in tool("callgrind_annotate", chain.export(".callgrind", *nothing))
    assert draw(chain.export(".dot", *nothing)) == ({}, {})
    assert json.loads(chain.export(".timeline", *nothing).read_text())["traceEvents"] == []


def test_what_a_format_cannot_do_is_refused(chain, wall):
    def refusal(*args, stdout=subprocess.DEVNULL):
        result = subprocess.run([LOCKPROF, "report", *args], stdout=stdout, stderr=subprocess.PIPE,
                                text=True, timeout=TIMEOUT_S)
        assert result.returncode == 2
        return result.stderr

    assert "--timeline is about locks" in refusal(wall.path, "--timeline")
    assert "--by does not work with --dot" in refusal(chain.path, "--dot", "--by", "thread")
    master, slave = os.openpty()
    with open(master), open(slave) as terminal:
        assert "add -o FILE" in refusal(chain.path, "--pprof", stdout=terminal)
