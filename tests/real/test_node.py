"""Node's frames, its thread pool and its event loop, in the host's build, in Debian 12's, which is
stripped, and in those of conda-forge."""

import collections
import json
import subprocess
import time
from pathlib import Path

import pytest

import debs
from answers import holder, waiter
from harness import BUILD, built, functions, is_whole, lockprof
from test_node_host import (  # noqa: F401; these tests run again here, on each version
    KIOSK, fifo, kiosk, line_of, own_frames, trace, trace_with_truth,
    test_a_callback_that_keeps_the_loop_is_blamed_for_late_timers, test_a_full_pool_is_first,
    test_a_thread_that_slept_before_the_trace_has_its_functions,
    test_an_idle_server_gets_an_all_clear)
from test_versions import PREFIXES, install

PROGRAMS = Path(__file__).parent / "programs"
DAMAGE = BUILD / "tests/real/damage_node"
DEBIAN = "nodejs libnode108 libuv1 libc-ares2 node-acorn node-cjs-module-lexer node-undici"
# Debian's Node loads some of its own modules from /usr/share, so it gets a view with those in it.
WITH_SHARE = ('mount -t overlay overlay -o lowerdir="$0/share":/usr/share /usr/share && '
              'LD_LIBRARY_PATH="$0/lib/x86_64-linux-gnu" exec "$0/bin/node" "$@"')
TIERS = {"interpreted": ["--jitless", "--no-expose-wasm"],
         "baseline": ["--always-sparkplug", "--max-lazy", "--no-opt"],
         "optimised": ["--always-turbofan", "--no-turbo-inlining"]}


def debian_tree():
    debs.extract(DEBIAN, "usr", PREFIXES / "node-debian", "bookworm")
    return PREFIXES / "node-debian"


@pytest.fixture(scope="module", params=["host", "debian", "nodejs=22", "nodejs=24"])
def node(request):
    if request.param == "debian":
        return ["unshare", "--mount", "sh", "-c", WITH_SHARE, str(debian_tree())]
    return ["node" if request.param == "host" else str(install(request.param) / "bin/node")]


def test_a_mutex_made_of_atomics_wait_is_a_lock(node):
    report, truth_ns = trace_with_truth([*node, "--no-turbo-inlining"], "lock")
    lock = report["locks"][0]
    assert lock["name"] == "Atomics.wait in takeTill"
    assert lock["wait_total_ns"] == pytest.approx(truth_ns, rel=0.1)
    assert waiter(lock, "takeTill", "rest") == "takeTill"
    assert holder(lock, "takeTill", "countTill") == "countTill"
    assert "Atomics.wait in rest" not in [lock["name"] for lock in report["locks"]]
    assert not report["blocked"]


@pytest.mark.parametrize("tier", TIERS)
def test_each_tier_has_functions_and_lines_on_and_off_the_cpu(node, tier):
    known = subprocess.check_output([*node, "--v8-options"], text=True)
    flags = [flag if flag != "--always-turbofan" or flag in known else "--always-opt"
             for flag in TIERS[tier] if flag != "--no-expose-wasm" or "--expose-wasm " in known]
    with kiosk([*node, *flags], "lock") as (process, lines):
        while len(lines) < 50 and process.poll() is None:
            time.sleep(0.1)
        for mode, leaf in [("--oncpu", "compute"), ("--offcpu", "takeTill")]:
            rows = [row for row in trace(process, mode, "-n", "0", seconds=1)["stacks"]
                    if leaf in functions(row["stack"])]
            wanted = [(leaf, line_of(leaf)), ("countTill", line_of("countTill")),
                      ("anonymous@kiosk.js:1", 1)]
            right_ns = sum(row["time_ns"] for row in rows
                           if own_frames(row["stack"])[-3:] == wanted and is_whole(row["stack"]))
            assert right_ns == sum(row["time_ns"] for row in rows) > 0.2e9


def test_the_total_of_late_timers_is_the_programs_own():
    """Timers are looked at about ten times a second. The standard error is 8% after 5 s, and 3%
    after this long."""
    report, truth_ns = trace_with_truth(["node"], "loop", seconds=40)
    assert report["blocked"][0]["wait_total_ns"] == pytest.approx(truth_ns, rel=0.1)


def test_a_hundred_thousand_requests_are_estimated_on_time(node, fifo):  # noqa: F811
    with kiosk(node, "stuck", fifo, "100000") as (process, _):
        began = time.monotonic()
        report = trace(process, seconds=2)
        assert time.monotonic() - began < 5
    assert report["locks"][0]["wait_total_ns"] == pytest.approx(1e5 * report["duration_ns"],
                                                                rel=0.1)


def test_the_tasks_are_listed_and_damaged_memory_does_no_harm(node, fifo):  # noqa: F811
    began_ns = time.monotonic_ns()
    with kiosk(node, "stuck", fifo, "2") as (process, _):
        output = subprocess.check_output([built(DAMAGE), str(process.pid), "3000"], text=True,
                                         timeout=60)
    ages_ns = [int(line.split()[-1]) for line in output.splitlines() if line.startswith("timer")]
    assert 0.4e9 < min(ages_ns) < max(ages_ns) < time.monotonic_ns() - began_ns
    facts = collections.defaultdict(list)
    for kind, *words in map(str.split, output.splitlines()):
        facts[kind].append(words[0])
    assert facts["request"] == ["uv_fs_stat", "uv_fs_stat", "node::crypto::PBKDF2Job"]
    assert sorted(name.split("@")[0] for name in facts["timer"]) == ["anonymous", "blink",
                                                                     "printReceipts"]
    assert len(set(facts["holder"])) == 4
    # The damage must be bad enough to lose tasks, and mild enough for the walks to get far.
    assert 3000 < int(facts["damaged"][0]) < 3000 * 5


def test_an_unknown_version_has_one_warning_and_no_names():
    with kiosk(["node"], "lock") as (process, _):
        subprocess.run(["gdb", "--batch", "-p", str(process.pid), "-ex",
                        "set *(int *)&'v8::internal::Version::major_' = 99"], check=True)
        report = trace(process, "--offcpu", "-n", "0", seconds=1.5)
    assert len([text for text in report["warnings"] if "cannot read" in text]) == 1
    assert not any(own_frames(row["stack"]) for row in report["stacks"])


def calls_in_cpu_profile(path, script):
    """Gives each sampled stack, as the lines of the script's functions from the leaf, and names."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    for at, count in collections.Counter(profile["samples"]).items():
        frames = []
        while at:
            frames.append(nodes[at]["callFrame"])
            at = parents.get(at)
        yield [(f["functionName"], f["lineNumber"] + 1) for f in frames
               if f["url"].endswith(script)], count


def shares_of(stacks):
    """The part of the time in the script for which each function is on the stack."""
    stacks = [(stack, weight) for stack, weight in stacks if stack]
    shares = collections.Counter()
    for stack, weight in stacks:
        shares.update(dict.fromkeys(stack, weight / sum(weight for _, weight in stacks)))
    return shares


def test_stacks_agree_with_nodes_own_profile_of_acorn(node, tmp_path):
    """Both profile one run. Inlining is off, as lockprof does not show what was inlined."""
    acorn = debian_tree() / "share/nodejs/acorn/dist/acorn.js"
    known = subprocess.check_output([*node, "--v8-options"], text=True)
    flags = ["--no-turbo-inlining", *(["--no-maglev-inlining"] * ("--maglev-inlining " in known))]
    report = json.loads(lockprof("--json", "--oncpu", "-n", "0", "--max-stack", "127", "-F", "499",
                                 "--", *node, *flags, "--cpu-prof", f"--cpu-prof-dir={tmp_path}",
                                 str(PROGRAMS / "parse.js"), str(acorn))[0])
    theirs = shares_of(calls_in_cpu_profile(next(tmp_path.glob("*.cpuprofile")), acorn.name))
    ours = shares_of(([(f["function"], f["line"]) for f in row["stack"] if f["file"] == str(acorn)],
                      row["time_ns"]) for row in report["stacks"])
    busiest = [function for function, share in theirs.items() if share > 0.2 and function[0]]
    assert len(busiest) >= 15
    # With 1,000 samples or more on each side, a difference's standard error is about 2 points.
    assert {f: ours[f] for f in busiest} == pytest.approx({f: theirs[f] for f in busiest}, abs=0.08)
    assert not any("[unknown]" in functions(row["stack"]) for row in report["stacks"][:20])
