"""Programs whose code, return addresses or DWARF are not in the usual place."""

import shutil
from pathlib import Path

import awkward
from awkward import build, lock, own

LOCK = "index_table.guard"
LOCK_WITHOUT_DWARF = "index_table+0x20"


def test_a_holder_in_vfork_has_its_whole_stack():
    report, _ = awkward.trace(build("odd_builds"), "vfork")
    longest = max(lock(report, LOCK)["holder_activity"], key=lambda entry: entry["blame_ns"])
    assert own(longest["stack"])[:3] == ["spawn", "update", "serve"]


def test_code_moved_onto_anonymous_memory_keeps_its_names():
    with awkward.ready(build("odd_builds"), "moved") as process:
        maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        report = awkward.attach(process.pid)
    assert not [line for line in maps if " r-xp " in line and "odd_builds" in line]
    assert own(awkward.waiter(lock(report, LOCK)))[:2] == ["update", "serve"]


def test_split_dwarf_is_read_and_its_absence_explained():
    program = Path(build("odd_builds", "-gsplit-dwarf"))
    assert own(awkward.waiter(lock(awkward.trace(program)[0], LOCK)))[:2] == ["update", "serve"]
    (split,) = program.parent.glob("*.dwo")
    split.unlink()
    report, _ = awkward.trace(program)
    assert own(awkward.waiter(lock(report, LOCK_WITHOUT_DWARF)))[0] == "serve"
    assert any(".dwo files" in warning for warning in report["warnings"])


def test_dwarf_in_zstd_is_read_or_the_cause_is_given():
    report, _ = awkward.trace(build("odd_builds", "-Wl,--compress-debug-sections=zstd"))
    is_explained = any("zstd" in warning for warning in report["warnings"])
    assert lock(report, LOCK_WITHOUT_DWARF if is_explained else LOCK)["wait_total_ns"] > 0
    assert not any("corrupt" in warning for warning in report["warnings"])


def test_a_stripped_program_is_also_called_by_the_link_that_started_it(tmp_path):
    program = Path(shutil.copy(build("odd_builds", "-s"), tmp_path / "store-check"))
    (tmp_path / "store-server").symlink_to(program.name)
    with awkward.ready(tmp_path / "store-server", "moved") as process:
        warnings = awkward.attach(process.pid)["warnings"]
    assert any("store-check (started as store-server)" in warning for warning in warnings)


def test_code_in_a_file_of_another_format_is_not_called_corrupt(tmp_path):
    report, _ = awkward.trace(build("mapped_code"), tmp_path / "Shop.dll", options=["--offcpu"])
    (warning,) = [text for text in report["warnings"] if "Shop.dll" in text]
    assert "only ELF files" in warning and "corrupt" not in warning
