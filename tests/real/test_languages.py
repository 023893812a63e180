"""Locks and idle threads in Java, Rust, Go and JavaScript."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest

from answers import (check_cache_and_index, compile_to, holder, idle_types, ranked_functions, trace,
                     waiter)
from harness import lockprof, read_until_ready, started

PROGRAMS = Path(__file__).parent / "programs"
# The programs' idle threads wait for 500 ms or more at a time, and their locks are held for 2 ms.
IDLE_NS = 450_000_000
LOCK_NAME = "lock in void Shop.lookUp(java.util.concurrent.locks.Lock)"
# So that methods keep their names: the map has neither inlined nor recompiled ones.
KEEP_METHODS = ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
                "-XX:CompileCommand=dontinline,Shop::lookUp*",
                "-XX:CompileCommand=dontinline,Shop::rebuild*"]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    subprocess.run(["javac", "-d", folder, PROGRAMS / "Shop.java"], check=True)
    return str(folder)


def trace_java(classes, scene, *flags, has_map=True):
    with started(["java", *flags, "-cp", classes, "Shop", scene]) as java:
        read_until_ready(java)
        try:
            if has_map:
                subprocess.run(["jcmd", str(java.pid), "Compiler.perfmap"], check=True)
            return json.loads(lockprof("--json", "-p", str(java.pid), "-d", "1")[0])
        finally:
            Path(f"/tmp/perf-{java.pid}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("scene, kind, name", [
    ("synchronized", "jvm_monitor", "monitor in void Shop.lookUpSynchronized()"),
    ("reentrant", "jvm_lock", LOCK_NAME),
    ("read-write", "jvm_lock", LOCK_NAME),
    ("stamped", "jvm_lock", LOCK_NAME),
])
def test_java_lock_ranks_and_pools_and_latches_do_not(classes, scene, kind, name):
    report = trace_java(classes, scene, "-XX:+PreserveFramePointer", *KEEP_METHODS)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (kind, name)
    assert waiter(lock, "Shop.lookUp", "Shop.rebuild") == "Shop.lookUp"
    assert holder(lock, "Shop.lookUp", "Shop.rebuild") == "Shop.rebuild"
    assert not ranked_functions(report, IDLE_NS)
    assert "park" in idle_types(report)


def test_java_monitor_is_found_without_flags_and_the_report_says_which_would_help(classes):
    report = trace_java(classes, "synchronized", has_map=False)
    assert report["locks"][0]["type"] == "jvm_monitor"
    assert not ranked_functions(report, IDLE_NS)
    assert any("-XX:+PreserveFramePointer" in warning for warning in report["warnings"])


@pytest.fixture(scope="module", params=["-O -g", "-O", "-g", "-O -Cstrip=debuginfo"])
def rust_shop(request, tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("rust") / "shop", "rustc", *request.param.split(),
                      PROGRAMS / "shop.rs")


@pytest.mark.parametrize("scene, name, waits, holds", [
    ("mutex", "shop::TABLE", "shop::look_up", "shop::rebuild"),
    ("rwlock", "shop::INDEX", "shop::read_index", "shop::write_index"),
])
def test_rust_lock_ranks_and_channels_and_parked_threads_do_not(rust_shop, scene, name, waits,
                                                                holds):
    report = trace(rust_shop, scene)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (f"rust_{scene}", name)
    assert waiter(lock, waits, holds) == waits
    assert holder(lock, waits, holds) == holds
    assert not ranked_functions(report, IDLE_NS)
    assert {"park", "condvar"} <= idle_types(report)


def test_parking_lot_locks_rank_apart_and_its_condvar_does_not(tmp_path):
    (tmp_path / "Cargo.toml").write_text(f"""
        package = {{ name = "shop", version = "0.1.0", edition = "2021" }}
        bin = [{{ name = "shop", path = "{PROGRAMS / 'parking_lot.rs'}" }}]
        dependencies = {{ parking_lot = "0.12" }}""")
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text("""
        source.crates-io.replace-with = "debian"
        source.debian.directory = "/usr/share/cargo/registry" """)
    subprocess.run(["cargo", "build", "--offline", "--release"], cwd=tmp_path, check=True)
    report = check_cache_and_index(str(tmp_path / "target/release/shop"), lock_type="parking_lot")
    assert {"park", "condvar"} <= idle_types(report)


@pytest.fixture(scope="module")
def go_shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    subprocess.run(["env", f"GOCACHE={folder}/cache", "go", "build", "-ldflags=-s -w", "-o",
                    folder / "shop", PROGRAMS / "shop.go"], check=True)
    return folder / "shop"


def test_go_channel_lock_in_a_stripped_program(go_shop):
    lock = trace("env", "GOMAXPROCS=8", go_shop, "channel")["locks"][0]
    assert (lock["type"], lock["name"]) == ("go_runtime", "runtime lock in main.passOrders")
    assert waiter(lock, "runtime.chan") == "runtime.chan"
    assert holder(lock, "main.passOrders") == "main.passOrders"


def test_go_table_without_the_start_of_the_code_is_read_by_the_module_data(go_shop, tmp_path):
    """As Go 1.26 lays it out. The module data begins with the addresses of the table's parts."""
    image = go_shop.read_bytes()
    sections = subprocess.check_output(["readelf", "-SW", go_shop], text=True)
    address, offset, size = (int(field, 16) for field in
                             re.search(r"\.gopclntab +\w+ +(\w+) (\w+) (\w+)", sections).groups())
    table = bytearray(image[offset:offset + size])
    text_start, names = struct.unpack_from("QQ", table, 24)
    if text_start:
        # The runtime checks the table that is loaded, so that one stays, under another name.
        struct.pack_into("Q", table, 24, 0)
        (tmp_path / "table").write_bytes(table)
        module = image.index(struct.pack("QQ", address, address + names))
        (tmp_path / "module").write_bytes(image[module:module + 256])
        subprocess.run(f"objcopy --rename-section .gopclntab=.loaded {go_shop} shop && objcopy "
                       "--add-section .gopclntab=table --add-section .go.module=module shop",
                       shell=True, cwd=tmp_path, check=True)
        go_shop = tmp_path / "shop"
    assert idle_types(trace(go_shop, "pool")) == {"park"}


def test_busy_goroutines_that_share_nothing_have_no_lock_of_note(go_shop):
    report = trace("env", "GOMAXPROCS=6", go_shop, "pool")
    locks = [lock for lock in report["locks"] if lock["layer"] == "user"]
    assert {lock["type"] for lock in locks} <= {"go_runtime"}
    # Six threads run for a second.
    assert sum(lock["wait_total_ns"] for lock in locks) < 0.02 * 6e9


def test_go_threads_without_work_are_idle(go_shop):
    report = trace(go_shop, "mutex")
    assert {lock["type"] for lock in report["locks"] if lock["layer"] == "user"} <= {"go_runtime"}
    assert idle_types(report) == {"park"}
    assert "runtime.futex" not in report["idle_waits"][0]["name"]


def test_javascript_lock_made_of_atomics_wait(tmp_path):
    report = trace("env", "-C", tmp_path, "node", "--perf-basic-prof",
                   "--interpreted-frames-native-stack", PROGRAMS / "shop.js",
                   options=["--as-lock", "takeTable"])
    lock = report["locks"][0]
    Path(f"/tmp/perf-{lock['pid']}.map").unlink()
    assert lock["type"] == "condvar"
    assert "takeTable" in lock["name"]
    assert holder(lock, "takeTable", "updateTable") == "updateTable"
    assert not ranked_functions(report, IDLE_NS)
