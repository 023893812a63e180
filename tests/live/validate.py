#!/usr/bin/python3
"""Runs workloads under lockprof and prints what each measured beside what lockprof found."""

import argparse
import os
import sys
from dataclasses import dataclass, replace
from typing import Callable, Iterator, Optional

import harness
import sandbox
from harness import Json, Run, Truth

WAIT_TOLERANCE = 0.03
SLEEP_TOLERANCE = 0.02
SPIN_TOLERANCE = 0.20
LONGEST_WAIT_TOLERANCE = 0.05
CONSERVATION_TOLERANCE = 0.01
# The share of a lock's wait that may have no holder. Most releases of kernel locks are not seen.
UNATTRIBUTED_SHARES = {"user": 0.01, "kernel-mutex": 0.20, "spinlock": 0.40}
# No release of these is seen at all, and a holder is blamed only from its second hold in a row.
UNATTRIBUTED_SHARES["yield_spin"] = 0.40
# Waiters with words of their own have no queue until lockprof has classified their place.
UNATTRIBUTED_SHARES["futex"] = 0.15
PERF_TIME_TOLERANCE = 0.05
# Each of two handlers times a wait with a part of the other inside, so perf's time is no truer than
# this for each wait. Up to 60 ns was measured, which is a tenth of a spin and nothing of a sleep.
PERF_SKEW_NS = 150
PERF_COUNT_TOLERANCE = 0.03
# What perf does not see of a workload: the threads as they start and end.
UNWATCHED_WAITS = 40
UNWATCHED_SHARE = 0.002
NEGLIGIBLE_SHARE = 0.01
BLAME_POINTS = 5
SLOW_HOLDER_SHARE = 0.9
ACTIVITY_POINTS = 10
REASON_POINTS = 5
SAMPLED_SECONDS = 3
SAMPLED_TOLERANCE = 0.10
# The beginnings of the names of the checks that need every event.
ONLY_HOOKS_TELL = ("wait time", "longest wait", "acquisitions", "waits, by", "blame as booked")

# How to run each workload. What to expect comes only from its output.
VARIANTS = {
    "deadlock": ["-t 2", "-t 5", "-m pi"],
    "home_made_lock": ["-m semaphore", "-m condvar", "-m parking", "-m yield"],
    "not_a_lock": ["-m queue", "-m cascade", "-m barrier", "-m pipeline", "-m ring",
                   "-m stealing", "-m polling"],
    "file_lock": ["-m flock", "-m posix", "-m ofd", "-m sysv", "-m poll"],
    "mutex_kinds": ["-m recursive", "-m timed", "-m robust", "-m pi"],
    "pool": ["-m condvar", "-m semaphore"],
    "preempted_holder": ["-m inversion", "-m equal"],
    "user_spinlock": ["-m spread", "-m one-cpu"],
}
# A pool's holders come from the census, which has too few sightings in one second.
SECONDS = {"pool": 3}
ATTACHED = {"deadlock", "dead_owner"}
OPTIONS = {"known_sleeps": ["--offcpu"], "time_split": ["--offcpu", "--oncpu", "-F", "999"]}


@dataclass
class Check:
    what: str
    expected: str
    found: str
    ok: bool
    error: str = ""

    def __str__(self) -> str:
        verdict = "ok" if self.ok else "WRONG"
        return f"  {self.what:<30} {self.expected:<24} {self.found:<24} {self.error:>9}  {verdict}"


def milliseconds(time_ns: float) -> str:
    return f"{time_ns / 1e6:.1f} ms"


def same(what: str, expected: object, found: object) -> Check:
    return Check(what, str(expected), "-" if found is None else str(found), expected == found)


def near(what: str, expected_ns: int, found_ns: int, tolerance: float) -> Check:
    error = (found_ns - expected_ns) / max(expected_ns, 1)
    return Check(what, milliseconds(expected_ns), milliseconds(found_ns), abs(error) <= tolerance,
                 f"{error:+.1%}")


def between(what: str, least_ns: float, most_ns: float, found_ns: int) -> Check:
    return Check(what, f"{max(least_ns, 0) / 1e6:.1f} to {milliseconds(most_ns)}",
                 milliseconds(found_ns), least_ns <= found_ns <= most_ns)


def count_near(what: str, expected: int, found: Optional[int], slack: float) -> Check:
    return Check(what, str(expected), str(found), abs((found or 0) - expected) <= slack)


def percent(what: str, truth: Truth, part_ns: int, whole_ns: int, points: int) -> Check:
    expected = float(truth["percent"])
    found = 100 * part_ns / max(whole_ns, 1)
    return Check(what, f"{expected:.1f}%", f"{found:.1f}%", abs(found - expected) <= points,
                 f"{found - expected:+.1f} pt")


def share(what: str, truth: Truth, entries: list[Json], selected: list[Json], points: int) -> Check:
    return percent(what, truth, blame_ns(selected), blame_ns(entries), points)


def calls(what: str, function: str, stack: harness.Stack) -> Check:
    """libc has several names for one function, such as ___pthread_cond_wait."""
    found = next((name for name in harness.functions(stack) if function in name), None)
    return Check(what, function, found or "-", found is not None)


def blame_ns(entries: list[Json]) -> int:
    return sum(entry["blame_ns"] for entry in entries)


def largest(entries: list[Json], key: str) -> Json:
    return max(entries, key=lambda entry: entry[key], default={"stack": []})


def lock_name(run: Run, lock_id: Optional[int]) -> Optional[str]:
    return next((lock["name"] for lock in run.report["locks"] if lock["id"] == lock_id), None)


def is_met_in_measuring(lock: Json) -> bool:
    """Opening or closing a perf event waits for other threads and tracers that do the same."""
    return any(name.endswith(("sys_perf_event_open", "perf_release", "reader_create"))
               for name in harness.functions(largest(lock["waiters"], "wait_ns")["stack"]))


def find_lock(run: Run, truth: Truth) -> Optional[Json]:
    """The first lock of a workload must rank first; a kernel lock, first in its layer."""
    locks = [lock for lock in run.report["locks"] if not is_met_in_measuring(lock)]
    if truth is not run.facts("lock")[0]:
        locks = [lock for lock in locks if lock["name"] == truth["lock"]]
    elif truth["layer"] != "user":
        locks = [lock for lock in locks if lock["layer"] == truth["layer"]]
    return locks[0] if locks else None


def check_count(truth: Truth, lock: Json) -> Iterator[Check]:
    if "contended" in truth:
        # A waiter for a kernel mutex may spin and never sleep, which only perf counts.
        expected = int(truth.get("perf_waits", truth["contended"]))
        yield count_near("acquisitions that waited", expected, lock["contended"],
                         max(2, expected // 10))
    elif "perf_waits" in truth:
        expected = int(truth["perf_waits"])
        yield count_near("waits, by perf", expected, lock["contended"],
                         expected * PERF_COUNT_TOLERANCE + UNWATCHED_WAITS)
    elif truth["timing"] == "perf":
        yield Check("waits, by perf", "needs root and tracefs", "-", False)


def check_against_perf(truth: Truth, lock: Json) -> Check:
    """perf sees only what fires a tracepoint, so the part that comes from samples is left out."""
    wait_ns = int(truth["perf_wait_ns"])
    slack_ns = (wait_ns * PERF_TIME_TOLERANCE + int(truth["perf_waits"]) * PERF_SKEW_NS
                + int(truth["wait_ns"]) * UNWATCHED_SHARE)
    return between("wait time, by perf", wait_ns - slack_ns, wait_ns + slack_ns,
                   lock["wait_total_ns"] - lock["estimated_ns"])


def check_wait_time(truth: Truth, lock: Json) -> Iterator[Check]:
    expected_ns, found_ns = int(truth["wait_ns"]), lock["wait_total_ns"]
    most_ns = expected_ns * (1 + WAIT_TOLERANCE)
    if truth["timing"] == "exact":
        yield near("wait time", expected_ns, found_ns, WAIT_TOLERANCE)
    elif truth["timing"] == "spin":
        yield near("spin time", expected_ns, found_ns, SPIN_TOLERANCE)
        yield same("estimated", True, lock["estimated"])
    elif truth["timing"] == "bounded":
        yield between("wait time", int(truth["least_ns"]) * (1 - WAIT_TOLERANCE), most_ns, found_ns)
    else:
        yield between("wait time", 1, most_ns, found_ns)
    if "perf_wait_ns" in truth:
        yield check_against_perf(truth, lock)
    if "wait_third_ns" in truth:
        # A call or two may be the longest for having been preempted just outside the wait.
        yield between("longest wait", int(truth["wait_third_ns"]) * (1 - LONGEST_WAIT_TOLERANCE),
                      int(truth["wait_max_ns"]) * (1 + LONGEST_WAIT_TOLERANCE),
                      lock["wait_max_ns"] or 0)


def check_booked_blame(lock: Json, has_holders: bool = True) -> Check:
    """Blame as it was measured, before it was made to fit. A wait seen by samples blames no one."""
    booked_ns = blame_ns(lock["holders"]) + lock["wakeup_ns"] + lock["excess_blame_ns"]
    traced_ns = lock["wait_total_ns"] - lock["estimated_ns"]
    unattributed = UNATTRIBUTED_SHARES.get(lock["type"], UNATTRIBUTED_SHARES[lock["layer"]])
    least_share = 1 - unattributed if has_holders else 0
    return between("blame as booked", traced_ns * least_share,
                   lock["wait_total_ns"] * (1 + CONSERVATION_TOLERANCE), booked_ns)


def check_all_booked_blame(run: Run) -> list[Check]:
    """No holder need be known for a lock that was met by chance, nor if the holder has exited."""
    own = [find_lock(run, truth) for truth in run.facts("lock")]
    if any(truth["deadlock"] == "cycle" for truth in run.facts("deadlock")):
        names = {truth["waits_for"] for truth in run.facts("stuck")}
        own += [lock for lock in run.report["locks"] if lock["name"] in names]
    return [replace(check_booked_blame(lock, lock in own), what=f"blame for {lock['name']}")
            for lock in run.report["locks"]]


def check_holder(run: Run, truth: Truth, lock: Json) -> Iterator[Check]:
    activity = lock["holder_activity"]
    if "holder" in truth:
        yield same("holder", truth["holder"],
                   run.function(largest(lock["holders"], "blame_ns")["stack"]))
    if "slow_holder" in truth:
        own = [entry for entry in lock["holders"]
               if truth["slow_holder"] in harness.functions(entry["stack"])]
        all_ns = blame_ns(lock["holders"])
        yield between(f"blame on {truth['slow_holder']}", SLOW_HOLDER_SHARE * all_ns, all_ns,
                      blame_ns(own))
    if "holder_in" in truth:
        blocked = [entry for entry in activity if entry["state"] in ("io", "sleep")]
        yield calls("holder blocked in", truth["holder_in"], largest(blocked, "blame_ns")["stack"])
    if "blocked_on" in truth:
        yield same("holder waits for", truth["blocked_on"],
                   lock_name(run, largest(activity, "blame_ns").get("blocked_on")))
    if "diagnosis" in truth:
        yield same("diagnosis", truth["diagnosis"], (lock["diagnosis"] or {}).get("kind"))
    yield check_booked_blame(lock)


def check_lock(run: Run, truth: Truth) -> Iterator[Check]:
    lock = find_lock(run, truth)
    if lock is None:
        yield Check("lock", f"{truth['lock']} ({truth['layer']})", "-", False)
        return
    if truth["lock"] == "*":
        yield Check("lock", "(any name)", lock["name"], bool(lock["name"]))
    else:
        yield same("lock", truth["lock"], lock["name"])
    yield same("layer", truth["layer"], lock["layer"])
    yield same("type", truth["type"], lock["type"])
    if "mappings" in truth:
        for key, what in (("pid", "processes"), ("address", "addresses")):
            yield same(what, int(truth["mappings"]),
                       len({mapping[key] for mapping in lock.get("mappings") or []}))
    stack = largest(lock["waiters"], "wait_ns")["stack"]
    if "inferred" in truth:
        yield same("inferred", truth["inferred"] == "true", lock["inferred"])
    if "waiter" in truth:
        yield same("waiter", truth["waiter"], run.function(stack))
    if "waiter_in" in truth:
        yield calls("waiter blocked in", truth["waiter_in"], stack)
    yield from check_holder(run, truth, lock)
    yield from check_wait_time(truth, lock)
    yield from check_count(truth, lock)


def top_lock_entries(run: Run, key: str) -> list[Json]:
    return run.report["locks"][0][key] if run.report["locks"] else []


def check_blame(run: Run, truth: Truth) -> Iterator[Check]:
    holders = top_lock_entries(run, "holders")
    own = [entry for entry in holders if run.function(entry["stack"]) == truth["blame"]]
    yield share(f"blame on {truth['blame']}", truth, holders, own, BLAME_POINTS)


def check_activity(run: Run, truth: Truth) -> Iterator[Check]:
    activity = top_lock_entries(run, "holder_activity")
    own = [entry for entry in activity if entry["state"] == truth["activity"]]
    yield share(f"holder state: {truth['activity']}", truth, activity, own, ACTIVITY_POINTS)


def check_idle(run: Run, truth: Truth) -> Iterator[Check]:
    waits = [(waiter["wait_ns"], idle["type"])
             for idle in run.report["idle_waits"] for waiter in idle["waiters"]
             if run.function(waiter["stack"]) == truth["idle"]]
    yield same(f"idle in {truth['idle']}", truth["type"], max(waits)[1] if waits else None)
    yield near("idle time", int(truth["wait_ns"]), sum(wait_ns for wait_ns, _ in waits),
               WAIT_TOLERANCE)


def check_sleeper(run: Run, truth: Truth) -> Iterator[Check]:
    found_ns = sum(entry["time_ns"] for entry in run.report["stacks"]
                   if truth["sleeper"] in harness.functions(entry["stack"]))
    yield near(f"off CPU in {truth['sleeper']}", int(truth["wait_ns"]), found_ns, SLEEP_TOLERANCE)


def unsampled_ns(run: Run, rows: list[Json]) -> int:
    """The CPU time that `rows` lack, up to what the thread measured as stolen by a hypervisor."""
    sampled_ns = sum(row["time_ns"] for row in rows if row["reason"] == "cpu")
    return sum(max(0, min(int(truth["cpu_ns"]) - sampled_ns, int(truth["stolen_ns"])))
               for truth in run.facts("reason") if truth["reason"] == "cpu")


def check_reason(run: Run, truth: Truth) -> Iterator[Check]:
    """Time in the run queue is a part of its own, as it is in the truth."""
    rows = [row for row in run.report["stacks"] if row["tid"] == int(truth["tid"])]
    if truth["reason"] == "runqueue":
        found_ns = sum(row["runqueue_ns"] for row in rows)
    else:
        found_ns = sum(row["time_ns"] - row["runqueue_ns"] for row in rows
                       if row["reason"] == truth["reason"])
    stolen_ns = unsampled_ns(run, rows)
    what = f"time in {truth['reason']}"
    if truth["reason"] == "cpu" and stolen_ns:
        found_ns += stolen_ns
        what += f", {milliseconds(stolen_ns)} stolen"
    yield percent(what, truth, found_ns, sum(row["time_ns"] for row in rows) + stolen_ns,
                  REASON_POINTS)


def check_no_contention(run: Run, truth: Truth) -> Iterator[Check]:
    limit_ns = int(truth["thread_time_ns"]) * NEGLIGIBLE_SHARE
    found_ns = sum(lock["wait_total_ns"] for lock in run.report["locks"])
    yield Check("wait time, all locks", f"under {milliseconds(limit_ns)}", milliseconds(found_ns),
                found_ns < limit_ns)
    yield same("user locks", 0, sum(lock["layer"] == "user" for lock in run.report["locks"]))


def check_only_lock(run: Run, truth: Truth) -> Iterator[Check]:
    """The threads must have waited much, or there would be nothing to mistake for a lock."""
    yield same("mostly waiting for work", True, int(truth["wait_ns"]) > run.report["duration_ns"])
    yield same("other user locks", [], [
        lock["name"] for lock in run.report["locks"]
        if lock["layer"] == "user" and lock["name"] != truth["only_lock"]
        and lock["wait_total_ns"] > int(truth["wait_ns"]) * NEGLIGIBLE_SHARE])


def check_verdict(run: Run, truth: Truth) -> Iterator[Check]:
    """For what only the judgement of sleeps finds. Its holders are known from samples."""
    yield same("verdict", truth["verdict"], run.report["verdict"]["kind"])
    yield same("stuck locks", 0, len(run.report["stuck"]))
    if "type" not in truth:
        return
    is_lock = truth["verdict"] == "locks"
    entry = largest(run.report["locks" if is_lock else "blocked"], "wait_total_ns")
    yield same("type", truth["type"], entry.get("type" if is_lock else "kind"))
    yield same("waiter", truth["waiter"],
               run.function(largest(entry.get("waiters", []), "wait_ns")["stack"]))
    holders = entry.get("holders" if is_lock else "ended_by", [])
    yield same("holder", truth["holder"], run.function(largest(holders, "blame_ns")["stack"]))
    yield near("time held up", int(truth["wait_ns"]), entry.get("wait_total_ns", 0),
               SAMPLED_TOLERANCE)


def check_deadlock(run: Run, truth: Truth) -> Iterator[Check]:
    deadlocks = run.report["deadlocks"]
    yield same("deadlock", truth["deadlock"], ", ".join(d["kind"] for d in deadlocks) or None)
    yield same("stuck threads", len(run.facts("stuck")),
               sum(thread["waits_for"] is not None for d in deadlocks for thread in d["threads"]))


def check_stuck(run: Run, truth: Truth) -> Iterator[Check]:
    tid = int(truth["stuck"])
    thread = next((thread for deadlock in run.report["deadlocks"] for thread in deadlock["threads"]
                   if thread["tid"] == tid), {})
    yield same(f"thread {tid} waits for", truth["waits_for"],
               lock_name(run, thread.get("waits_for")))
    yield same("held by", int(truth["held_by"]), thread.get("held_by"))
    yield same("waiter", truth["waiter"], run.function(thread.get("stack", [])))
    waiters = sum(other["waits_for"] == truth["waits_for"] for other in run.facts("stuck"))
    found_ns = sum(lock["wait_total_ns"] for lock in run.report["locks"]
                   if lock["id"] == thread.get("waits_for"))
    yield near("wait time (whole window)", run.report["duration_ns"] * waiters, found_ns,
               WAIT_TOLERANCE)


# By the first key of a truth line.
CHECKERS: dict[str, Callable[[Run, Truth], Iterator[Check]]] = {
    "lock": check_lock,
    "blame": check_blame,
    "activity": check_activity,
    "idle": check_idle,
    "sleeper": check_sleeper,
    "reason": check_reason,
    "contention": check_no_contention,
    "only_lock": check_only_lock,
    "deadlock": check_deadlock,
    "stuck": check_stuck,
    "verdict": check_verdict,
}


def check_run(run: Run) -> list[Check]:
    checks = [check for truth in run.truths for check in CHECKERS[next(iter(truth))](run, truth)]
    if run.report["mode"] == "locks" and not run.facts("deadlock"):
        checks.append(same("deadlocks", 0, len(run.report["deadlocks"])))
    return checks


def cases(workloads: list[str]) -> list[str]:
    """Each case is a workload's name and its arguments, such as "mutex_kinds -m pi"."""
    return [f"{name} {args}".strip() for name in workloads for args in VARIANTS.get(name, [""])]


def run_case(case: str) -> Run:
    workload, *args = case.split()
    trace = harness.attach if workload in ATTACHED else harness.launch
    return trace(workload, *args, options=OPTIONS.get(workload, []),
                 seconds=SECONDS.get(workload, 1))


def check_hooked(case: str) -> list[Check]:
    return check_run(run_case(case))


def check_by_default(case: str) -> list[Check]:
    """A workload that the budget has sampled must get the same names and shares."""
    workload, *args = case.split()
    trace = harness.attach if workload in ATTACHED else harness.launch
    run = trace(workload, *args, options=[harness.DEFAULT_BUDGET], seconds=SAMPLED_SECONDS)
    checks = check_run(run)
    if run.report["cost"]["traced_share"] == 1:
        return checks
    checks = [check for check in checks if not check.what.startswith(ONLY_HOOKS_TELL)]
    for truth in run.facts("lock"):
        lock, true_ns = find_lock(run, truth), int(truth["wait_ns"])
        if lock and truth["timing"] == "exact" and true_ns > run.report["duration_ns"] / 2:
            # A few bursts may not show that a yielding lock's callers share it.
            rows = ([row for row in run.report["locks"] if row["type"] == "yield_spin"]
                    if lock["type"] == "yield_spin" else [lock])
            checks.append(near(f"wait time, {run.report['cost']['traced_share']:.0%} hooked",
                               true_ns, sum(row["wait_total_ns"] for row in rows),
                               SAMPLED_TOLERANCE))
    return checks


def validate(title: str, case: str, check_case: Callable[[str], list[Check]]) -> bool:
    print(f"\n{title}", flush=True)
    try:
        checks = check_case(case)
    except harness.RunError as error:
        print(f"  FAILED: {error}")
        return False
    print("\n".join(map(str, checks)))
    return all(check.ok for check in checks)


def main() -> int:
    known = harness.workload_names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all of them")
    selected = parser.parse_args().workloads or known
    for name in selected:
        if name not in known:
            parser.error(f"there is no workload {name!r}; choose from: {' '.join(known)}")
    if os.geteuid() != 0:
        sys.exit("validate: tracing needs root: run `sudo make validate`")
    sandbox.enter()

    print(f"  {'':<30} {'expected':<24} {'found':<24} {'error':>9}")
    runs = [(case, case, check_hooked) for case in cases(selected)]
    runs += [(f"{case}, with no options", case, check_by_default) for case in cases(selected)
             if case not in OPTIONS]
    wrong = [title for title, *rest in runs if not validate(title, *rest)]
    print(f"\n{len(runs) - len(wrong)} of {len(runs)} runs are right.")
    if wrong:
        print(f"Wrong: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
