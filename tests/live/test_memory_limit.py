"""lockprof in a cgroup with little memory.

The cgroups are plain files, which lockprof alone sees through mounts over its own /proc files. So
nothing is left behind when a test is killed.
"""

import json
import subprocess

import pytest

import awkward
from harness import LOCKPROF, TIMEOUT_S

MB = 1 << 20
DWARF_MB = 30
V1, V2 = "cgroup cgroup rw,cpu,memory", "cgroup2 cgroup2 rw"
ENTER = 'for f in cgroup mountinfo; do mount --bind "$0/$f" /proc/$$/$f || exit; done; exec "$@"'


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    padding = tmp_path_factory.mktemp("dwarf") / "padding.s"
    padding.write_text(f'.section .debug_addr,"",@progbits\n.zero {DWARF_MB * MB}\n'
                       '.section .note.GNU-stack,"",@progbits\n')
    return awkward.build("odd_builds", str(padding))


def run_in_cgroup(folder, kind, root, files, *command):
    """Runs lockprof in /pod/box/job, of a hierarchy that is mounted from `root` downwards."""
    (folder / "cgroup").write_text("3:cpu,memory:/pod/box/job\n0::/\n" if kind == V1
                                   else "0::/pod/box/job\n")
    (folder / "mountinfo").write_text(f"40 36 0:36 {root} {folder}/the\\040tree rw - {kind}\n")
    for name, text in files.items():
        path = folder / "the tree" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return subprocess.run(["unshare", "--mount", "sh", "-c", ENTER, folder, LOCKPROF, "--json",
                           "--", *command], capture_output=True, text=True, timeout=TIMEOUT_S)


@pytest.mark.parametrize("kind, root, files, fits", [
    (V2, "/", {"pod/box/job/memory.max": "max", "pod/memory.max": 100 * MB}, False),
    (V2, "/", {"pod/box/job/memory.high": 100 * MB}, False),
    (V2, "/", {"pod/memory.max": 1000 * MB, "pod/memory.current": 900 * MB}, False),
    (V2, "/", {"pod/memory.max": 1000 * MB, "pod/memory.current": 900 * MB,
               "pod/memory.stat": f"anon {100 * MB}\ninactive_file {800 * MB}"}, True),
    (V1, "/pod", {"box/memory.limit_in_bytes": 100 * MB}, False),
    (V1, "/pod/box/job", {"memory.stat": f"hierarchical_memory_limit {100 * MB}"}, False),
], ids=["ancestor", "high", "nearly-full", "full-of-cache", "v1-subtree", "v1-hidden-ancestor"])
def test_dwarf_is_loaded_only_if_the_cgroup_has_room(tmp_path, target, kind, root, files, fits):
    result = run_in_cgroup(tmp_path, kind, root, files, target)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    lock = awkward.lock(report, "index_table.guard" if fits else "index_table+0x20")
    assert "serve" in awkward.own(awkward.waiter(lock))
    warnings = [text for text in report["warnings"] if target in text]
    assert [f"needs {DWARF_MB + 1} MB" in text for text in warnings] == ([] if fits else [True])


def test_a_v1_cgroup_that_is_too_small_to_start_in_is_refused(tmp_path):
    result = run_in_cgroup(tmp_path, V1, "/", {"pod/memory.limit_in_bytes": 16 * MB}, "true")
    assert result.returncode == 1 and "only 16 MB" in result.stderr
