"""Usage: fuzzing.py SECONDS

Run all fuzz targets side by side. Their corpora, logs and failing inputs stay in the build folder.
"""

import contextlib
import gzip
import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "live"))

from harness import BUILD, built  # noqa: E402

TARGETS = sorted(source.stem[len("fuzz_"):] for source in TESTS.glob("fuzz/fuzz_*.c"))
FOLDED = "# note\nmain;read_[k] 12\r\nmain;\x1b[31mf<a>(b)\x1b[0m;é 1.5e3\n"
# Each is padded to the length of a function in fuzz_code.c.
FUNCTIONS = [
    "55 4889e5 e817000000 c9 c3",  # a frame pointer, and a call of the next
    "4883ec18 0f05 4883c418 7405 e90f000000 c3",  # a system call, then a tail call of the next
    "53 ff1510000000 5b eb16",  # a call through a slot, then a tail call of the next
    "f30f1efa 48896c2408 0f05 488b6c2408 4801d0 ffe0",  # a switch
    "0f05 48c7c00f000000 0f05",  # the return from a signal handler
]


def recording(mode: str) -> bytes:
    """The sample on small pages, so that more of its bytes matter."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.deserialize((TESTS / "recordings" / "version1.lockprof").read_bytes())
        lines = "\n".join(database.iterdump())
        marks = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
                 for name in ("application_id", "user_version")]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"PRAGMA page_size = 512; {''.join(marks)} {lines}"
                               f"UPDATE trace SET mode = '{mode}'")
        return database.serialize()


def seeds(target: str) -> list[bytes]:
    return {
        "code": [b"".join(bytes.fromhex(code).ljust(32, b"\xcc") for code in FUNCTIONS)],
        "folded": [FOLDED.encode(), FOLDED.encode("utf-16"), FOLDED.encode("utf-32"),
                   gzip.compress(FOLDED.encode(), mtime=0), b"a;b 1 2\na;c 3 0\n"],
        "kallsyms": [b"0000000000001000 A per_cpu\nffffffff81000000 T _stext\n"
                     b"ffffffff81000000 t f.isra.0\nffffffff81000040 D __start_x\n"
                     b"ffffffffc0002000 t g\t[ext4]\nffffffffc0001000 W __pfx_h\t[bpf]\n"],
        "perf_map": [b"1000 20 f\n1010 40 JS:*g a.js:1\n\n0x2000 0 empty\n3000 8 unfinished"],
        "proc": [b"1000-9000 r-xp 00001000 fe:01 12   /bin/a (deleted)\n"
                 b"2000-3000 rwxp 00000000 00:01 7 /memfd:jit\n4000-5000 rw-p 0 00:00 0\n"
                 b"7f0000000000-7f0000002000 r-xp 00000000 00:00 0  [vdso]\n",
                 b"Name:\ta\nState:\tZ (zombie)\nTgid:\t7\nNSpid:\t7\t1\n",
                 b"7 (a) b) S" + b" 1" * 24 + b"\n"],
        "recording": [recording(mode) for mode in ("locks", "offcpu", "wall")],
    }[target]


def run(target: str, folder: Path, *flags: str) -> tuple[bool, str]:
    """Returns whether nothing was found, and libFuzzer's log."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    program = built(BUILD / "fuzz" / "tests" / "fuzz" / f"fuzz_{target}")
    # GLib's own allocator would hide leaks, and its warnings are faults too.
    environment = {**os.environ, "G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings",
                   "UBSAN_OPTIONS": "print_stacktrace=1", "TMPDIR": str(folder)}
    with open(folder / "log", "w") as log:
        status = subprocess.call([program, "-timeout=30", "-print_funcs=0", *flags, corpus],
                                 cwd=folder, env=environment, stdout=log, stderr=log)
    return status == 0, (folder / "log").read_text(errors="replace")


def run_for(target: str, seconds: int) -> bool:
    folder = BUILD / "fuzz" / "runs" / target
    passed, log = run(target, folder, f"-max_total_time={seconds}")
    done = re.search(r"^Done .*", log, re.M)
    print(f"{target}: {done[0] if passed and done else f'FAILED; see {folder}/log'}", flush=True)
    return passed


def main(seconds: int) -> int:
    with ThreadPoolExecutor(len(TARGETS)) as pool:
        return not all(list(pool.map(lambda target: run_for(target, seconds), TARGETS)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdigit() or not int(sys.argv[1]):
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1])))
