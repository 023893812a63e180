#!/usr/bin/python3
"""Check that includes point one way between folders, and that generic BPF code names no server.

Each folder is a node, and so is each room inside one. A source file that lies loose beside rooms is
their entry point, and may include any of them.
"""

import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^#include "(.*)"', re.M)
SERVER = re.compile(r"postgres|sqlite|mysql|mariadb|nginx|redis", re.I)
MAY_NAME_SERVERS = ("bpf/abi", "bpf/runtimes")


def is_entry_point(path: Path, folder: Path) -> bool:
    return path.suffix == ".c" and path.parent == folder.parent


def find_circle(files: list[Path]) -> list[str]:
    """Returns one include for each step of a circle, or nothing."""
    includes: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path in files:
        for name in INCLUDE.findall((TOP / path).read_text()):
            header = Path(name if name.startswith("bpf/") else f"src/{name}")
            if ((TOP / header).exists() and header.parent != path.parent
                    and not is_entry_point(path, header.parent)):
                includes[path.parent][header.parent] = f"{path} includes {header}"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        return [includes[user][used] for used, user in zip(circle, circle[1:])]
    return []


def main() -> int:
    files = sorted(path.relative_to(TOP) for top in ("bpf", "src")
                   for path in (TOP / top).rglob("*.[ch]"))
    faults = [f"a circle of includes: {step}" for step in find_circle(files)]
    faults += [f"{path} names {found[0]}; move that to bpf/runtimes" for path in files
               if path.parts[0] == "bpf" and str(path.parent) not in MAY_NAME_SERVERS
               and (found := SERVER.search((TOP / path).read_text()))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
