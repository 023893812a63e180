"""Stacks that are deep, wide, interrupted or many."""

import functools

import pytest

import awkward
from awkward import build, lock, own


@functools.cache
def shapes():
    return awkward.trace(build("shapes"))


def test_recursion_beyond_the_limit_keeps_its_leaf_end_and_is_cut():
    report, told = shapes()
    (entry,) = lock(report, "deep_lock")["waiters"]
    leaf, *middle, end = own(entry["stack"])
    assert (leaf, set(middle), end) == ("stall", {"recurse"}, "[truncated]")
    assert len(middle) > 100 and entry["count"] == told["repeats"]


@pytest.mark.parametrize("name, callers", [
    ("wide_lock", ["wide_frame"]),
    ("signal_lock", ["on_signal", "signal_self"]),
    ("other_stack_lock", ["on_signal", "signal_self"])])
def test_stack_is_whole_or_says_that_it_is_cut(name, callers):
    found, expected = lock(shapes()[0], name), ["stall", *callers, "main"]
    assert expected in [own(entry["stack"]) for entry in found["waiters"]]
    for entry in found["waiters"]:
        *frames, end = own(entry["stack"])
        assert frames == expected[:len(frames)] and end in ("main", "[truncated]")


def test_signal_that_interrupts_the_vdso_unwinds_through_it():
    stacks = [entry["stack"] for entry in lock(shapes()[0], "vdso_lock")["waiters"]]
    assert any(frame["module"] == "[vdso]" for stack in stacks for frame in stack)
    assert {tuple(own(stack)[-2:]) for stack in stacks} == {("read_clock", "main")}


def test_thousands_of_stacks_stay_apart():
    report, told = awkward.trace(build("shapes"), "tree", options=["--exact"])
    found = lock(report, "tree_lock")
    assert found["failed"] == told["paths"]
    paths = [entry for entry in found["waiters"] if "main" in own(entry["stack"])]
    assert {entry["count"] for entry in paths} == {1}
    # On a busy machine lockprof may fall behind, but then it must say so.
    assert len(paths) >= max(told["paths"] - report["lost"]["stacks"], 100), [
        (entry["count"], own(entry["stack"])) for entry in found["waiters"]
        if "main" not in own(entry["stack"])]


def test_stacks_beyond_max_entries_are_counted_and_their_time_is_kept():
    report, told = awkward.trace(build("shapes"), "tree",
                                 options=["--exact", "--max-entries", "100"])
    found = lock(report, "tree_lock")
    lost = report["lost"]
    assert len(found["waiters"]) <= 100
    assert found["failed"] == told["paths"]
    assert lost["stacks"] >= told["paths"] - 100
    assert report["layers"]["user"]["wait_total_ns"] == found["wait_total_ns"]
    assert found["wait_total_ns"] >= told["paths"] * 30_000
    assert any("--max-entries" in warning for warning in report["warnings"])
