"""Usage: summary.py JUNIT_XML [FAILED_STEP...]

Print CI's last line, and fail unless tests ran and everything passed. A skip is a failure.
"""

import sys
from xml.etree import ElementTree


def main(junit: str, *failed_steps: str) -> int:
    try:
        cases = list(ElementTree.parse(junit).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        cases = []
    failures = []
    for case in cases:
        outcomes = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        if outcomes:
            failures.append(f"{case.get('classname')}::{case.get('name')} ({outcomes[0]})")
    passed = len(cases) - len(failures)
    if not cases:
        failures.append(f"no test results in {junit}")
    # The test step's failure counts only where nothing above explains it.
    failures += [f"step {step}" for step in failed_steps if step != "test" or not failures]
    for failure in failures:
        print(f"FAILED {failure}")
    print(f"{passed} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
