"""Run scenarios with a known answer, and score lockprof's first screen on each.

A scenario is a bash script. It is run in a folder and a network namespace of its own, with
nginx's uwsgi_params there, PostgreSQL's programs in $PGBIN, and JDK 25 in $JDK. It prints
"READY PID" once its state is steady, and then stays. It begins with these comments:

    # truth: what is going on
    # state: trouble, hung, healthy or busy
    # names: functions that wait, of which the screen must show one; or -

One with several processes prints "READY PID CAUSE", and is traced with no option but -p PID. CAUSE
is the process in which the trouble begins, or a parent of it that runs the same program; or it is
"remote", or "none" if all is well.
"""

import argparse
import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import conda
import debs
import postgres
from harness import BUILD, LOCKPROF

HERE = Path(__file__).resolve().parent
TRACE_S = 3
START_S = 60
RIGHT, CANNOT_TELL, WRONG = "right", "cannot tell", "wrong"


@dataclass
class Outcome:
    report: dict[str, Any]
    screen: str
    is_stuck: bool
    truth: dict[str, Any]


def header(script: Path, key: str) -> str:
    return re.findall(rf"^# {key}: *(.*)", script.read_text(), re.M)[0].strip()


def servers() -> Path:
    """Their packages would start them as services, so only the programs are taken out."""
    folder = BUILD / "scenarios"
    debs.extract("redis-tools", "usr/bin/redis-check-rdb", folder / "redis-server", "bookworm")
    debs.extract("redis-tools", "usr/bin/redis-cli", folder / "redis-cli", "bookworm")
    debs.extract("nginx", "usr/sbin/nginx", folder / "nginx", "bookworm")
    debs.extract("nginx-common", "etc/nginx/uwsgi_params", folder / "uwsgi_params", "bookworm")
    return folder


@contextlib.contextmanager
def started(script: Path) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        os.chmod(folder, 0o755)
        shutil.copy(servers() / "uwsgi_params", folder)
        database = postgres.find_programs(Path(folder)) if "$PGBIN" in script.read_text() else ""
        jdk = conda.install("openjdk=25") if "$JDK" in script.read_text() else ""
        process = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec bash "$0"',
             script.resolve()],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, bufsize=0,
            env={**os.environ, "PATH": f"{servers()}:{os.environ['PATH']}", "PGBIN": str(database),
                 "JDK": str(jdk)},
            start_new_session=True)
        try:
            assert process.stdout
            line = b"..."
            while line and not line.startswith(b"READY "):
                is_readable = select.select([process.stdout], [], [], START_S)[0]
                line = process.stdout.readline() if is_readable else b""
            errors.seek(0)
            logs = [errors.read(), *(log.read_bytes() for log in Path(folder).iterdir()
                                     if log.name in ("setup.log", "scenario.log"))]
            said = b"".join(logs).decode(errors="replace")
            assert line, f"{script.name} never got ready: {said[-2000:]}"
            # Without one of its programs, a scene may be ready and yet not be what its truth says.
            missing = re.findall(r"\S+: command not found", said)
            assert not missing, f"{script.name} cannot be scored: {missing[0]}"
            yield line.decode().split()[1:]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate(timeout=START_S)


def judge(recording: Path, knows_names: bool = True) -> Outcome:
    def report(*options: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [LOCKPROF, "report", *options, recording], capture_output=True, text=True,
            env={**os.environ, "LOCKPROF_NO_NAMES": str(int(not knows_names))})

    gated = report("--json", "--fail-on-stuck")
    assert gated.returncode in (0, 3), gated.stderr
    return Outcome(json.loads(gated.stdout), report().stdout, gated.returncode == 3,
                   json.loads(recording.with_suffix(".json").read_text()))


def family_of(pid: str) -> list[int]:
    """The process, and its descendants that have its name."""
    rows = [line.split(None, 2) for line in subprocess.check_output(
        ["ps", "-e", "--sort=start_time", "-o", "pid=,ppid=,comm="], text=True).splitlines()]
    family = {pid: name for own, _, name in rows if own == pid}
    for own, parent, name in rows * 2:
        if family.get(parent) == name:
            family[own] = name
    return [int(own) for own in family]


def record(script: Path, recording: Path) -> None:
    with started(script) as (pid, *causes):
        subprocess.run([LOCKPROF, "record", "-q", "-p", pid, *["--children"] * (not causes),
                        "-d", str(TRACE_S), "-o", recording], check=True, stdout=subprocess.DEVNULL)
        recording.with_suffix(".json").write_text(json.dumps(
            {"causes": causes, "targets": family_of(pid),
             "culprits": [own for cause in causes for own in family_of(cause)]}))


def score_cause(outcome: Outcome) -> str:
    """A path that says that it stops short is no answer, and one that goes astray is wrong."""
    truth, cause = outcome.truth, outcome.report["cause"]
    if not cause:
        return RIGHT if set(truth["culprits"]) & set(truth["targets"]) else CANNOT_TELL
    if "another machine" in cause["text"]:
        return RIGHT if truth["causes"] == ["remote"] else WRONG
    named = [int(pid) for pid in re.findall(r"\(pid (\d+)\)", cause["text"])]
    if "in a circle" in cause["text"]:
        named += [step["pid"] for step in cause["path"]]
    if set(named) & set(truth["culprits"]):
        return RIGHT
    return CANNOT_TELL if re.search("or beyond it|The path stops", cause["text"]) else WRONG


def score(script: Path, outcome: Outcome) -> str:
    state, names = header(script, "state").split()[0], header(script, "names").split()
    kind = outcome.report["verdict"]["kind"]
    is_alarm = kind in ("locks", "blocked")
    if state in ("healthy", "busy"):
        return WRONG if is_alarm or outcome.is_stuck else CANNOT_TELL if kind == "unseen" else RIGHT
    if not is_alarm:
        return CANNOT_TELL if kind == "unseen" else WRONG
    if outcome.truth["causes"] and score_cause(outcome) != RIGHT:
        return score_cause(outcome)
    is_named = names == ["-"] or any(name in outcome.screen for name in names)
    return RIGHT if is_named and (outcome.is_stuck or state != "hung") else CANNOT_TELL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scripts", nargs="*", type=Path, default=sorted(HERE.glob("*.sh")))
    parser.add_argument("--keep", type=Path, metavar="FOLDER",
                        help="keep the recordings here, and use any that are there already")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    nameless_totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for script in arguments.scripts:
            recording = (arguments.keep or Path(scratch)) / f"{script.stem}.lockprof"
            if not recording.exists():
                record(script, recording)
            outcome = judge(recording)
            result, nameless = score(script, outcome), score(script, judge(recording, False))
            totals[result] += 1
            nameless_totals[nameless] += 1
            print(f"{script.stem:30} {header(script, 'state').split()[0]:8} {result:12} "
                  f"without names: {nameless:12} {outcome.report['verdict']['text'][:150]}",
                  flush=True)
    for label, counts in (("in all", totals), ("without names", nameless_totals)):
        parts = [f"{counts[key]} {key}" for key in (RIGHT, CANNOT_TELL, WRONG)]
        print(f"{label}: {', '.join(parts)}")
    return 1 if totals[WRONG] or nameless_totals[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
