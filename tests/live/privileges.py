"""For tests that trace with less than root, and read what `lockprof doctor` says."""

import re

import harness

LEAST = ["bpf", "perfmon"]
ALL = [*LEAST, "syslog", "sys_ptrace", "dac_read_search", "checkpoint_restore"]


def as_nobody(capabilities: list[str]) -> list[str]:
    listed = ",".join(f"+{name}" for name in capabilities) or "-all"
    # setpriv itself still has every capability when it looks the program up; env has not.
    return ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", f"--inh-caps={listed}",
            f"--ambient-caps={listed}", "env"]


def findings(text: str, verdict: str) -> dict[str, str]:
    """Maps each topic with this verdict to what is said of it."""
    found: dict[str, str] = {}
    for topic, words in re.findall(rf"^{verdict} +(\S+) +(.*)", re.sub(r"\n +", " ", text), re.M):
        found[topic] = found.get(topic, "") + words
    return found


def assert_names_the_mutex(report: harness.Json) -> None:
    lock = next(lock for lock in report["locks"] if lock["layer"] == "user")
    assert lock["name"] == "journal_lock"
    for side in ("waiters", "holders"):
        assert any("journal_append" in harness.functions(row["stack"])
                   and harness.is_whole(row["stack"]) for row in lock[side])
