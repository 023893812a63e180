"""Usage: summary.py BUILD_FOLDER [FAILED_STEP...]

Print CI's last line, and fail unless tests ran and everything passed. A skip is a failure.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree

RUNS = ["side-by-side", "alone", "fuzz", "guests"]


def read_cases(junit: Path) -> list[ElementTree.Element]:
    try:
        return list(ElementTree.parse(junit).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return []


def main(build: str, *failed_steps: str) -> int:
    runs = {run: read_cases(Path(build, f"junit-{run}.xml")) for run in RUNS}
    cases = [case for found in runs.values() for case in found]
    failures = []
    for case in cases:
        outcomes = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        if outcomes:
            failures.append(f"{case.get('classname')}::{case.get('name')} ({outcomes[0]})")
    passed = len(cases) - len(failures)
    failures += [f"no results of the tests: {run}" for run, found in runs.items() if not found]
    # A test step's failure counts only where nothing above explains it.
    failures += [f"step {step}" for step in failed_steps
                 if not step.startswith("test") or not failures]
    for failure in failures:
        print(f"FAILED {failure}")
    print(f"{passed} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
