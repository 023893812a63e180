"""What was stripped from a program is found, and nothing else is taken for it."""

import contextlib
import http.server
import os
import threading

import pytest

from scenes import build, build_id, copy, examine, frame_of, functions, line_of, split, tool

NAMED = ["inner_step", "outer_step", "plain"]
UNNAMED = [None, None]
NO_BUILD_ID = "gcc -O2 -g -Wl,--build-id=none"


def names(program, **settings):
    with examine(program, **settings) as probe:
        return functions(probe.stack("plain"), "waits")


def linked(folder, place, compiler="gcc -O2 -g"):
    program, debug = copy(build("waits.c", compiler), folder), folder / place
    split(program, debug)
    tool("objcopy", f"--add-gnu-debuglink={debug}", program)
    return program, debug


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", NO_BUILD_ID])
@pytest.mark.parametrize("place", ["waits.debug", ".debug/waits.debug", "debug{}/waits.debug"])
def test_debuglink(tmp_path, place, compiler):
    program, _ = linked(tmp_path, place.format(tmp_path), compiler)
    assert names(program, LOCKPROF_DEBUG_DIRS=f"{tmp_path}/debug") == NAMED


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", NO_BUILD_ID])
def test_debug_file_of_another_build_is_refused(tmp_path, compiler):
    program, debug = linked(tmp_path, "waits.debug", compiler)
    tool("objcopy", "--only-keep-debug", build("waits.c", "gcc -O0 -g"), debug)
    assert names(program) == UNNAMED


@pytest.mark.parametrize("replace", [
    os.mkfifo, os.mkdir, lambda path: path.symlink_to("/dev/zero"),
    lambda path: path.symlink_to(path), lambda path: path.symlink_to("/proc/self/fd/0"),
], ids=["fifo", "folder", "device", "loop", "magic link"])
def test_only_a_regular_file_is_opened(tmp_path, replace):
    program, debug = linked(tmp_path, "waits.debug", NO_BUILD_ID)
    debug.unlink()
    replace(debug)
    assert names(program) == UNNAMED


def test_build_id(tmp_path):
    program = copy(build("waits.c"), tmp_path)
    digits = build_id(program)
    split(program, tmp_path / ".build-id" / digits[:2] / f"{digits[2:]}.debug")
    assert names(program) == UNNAMED
    with examine(program, LOCKPROF_DEBUG_DIRS=f"/nonexistent:{tmp_path}") as probe:
        assert frame_of(probe.stack("plain"), "inner_step")["line"] == line_of("inner_step")
        assert probe.variable("cache.resize")["name"] == "cache.resize"


def test_mini_debug_info(tmp_path):
    program, mini = copy(build("waits.c", "gcc -O2"), tmp_path), tmp_path / "mini"
    split(program, mini)
    tool("xz", mini)
    tool("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", program)
    assert names(program) == ["outer_step", "plain"]


def test_dwarf_shared_by_dwz(tmp_path):
    program, shared = copy(build("waits.c"), tmp_path), tmp_path / "shared.debug"
    twin = copy(program, tmp_path / "twin")
    tool("dwz", "-m", shared, "-M", shared, program, twin)
    with examine(program) as probe:
        assert functions(probe.stack("plain"), "waits") == NAMED
        assert probe.variable("cache.shards[3].lock")["name"] == "cache.shards[3].lock"
    shared.unlink()
    os.mkfifo(shared)
    assert names(program)[-2:] == ["outer_step", "plain"]


def test_split_dwarf_gives_lines_and_opens_no_other_file():
    program = build("waits.c", "gcc -O2 -g -gsplit-dwarf")
    (part,) = program.parent.glob("*.dwo")
    part.unlink()
    os.mkfifo(part)
    with examine(program) as probe:
        assert frame_of(probe.stack("plain"), "outer_step")["line"] == line_of("inner_step")
        assert probe.variable("accounts[1].lock")["name"] == "accounts+0x38"


def test_unwinding_reads_no_dwarf_and_no_symbols(tmp_path):
    program, filler = copy(build("waits.c"), tmp_path), tmp_path / "filler"
    size_bytes = 4 << 20
    filler.write_bytes(bytes(size_bytes))
    (tmp_path / "renames").write_text(f"tell {'x' * size_bytes}\n")
    tool("objcopy", f"--update-section=.debug_str={filler}",
         f"--redefine-syms={tmp_path}/renames", program)
    with examine(program, LOCKPROF_DEBUG_DIRS="/usr/lib/debug") as probe:
        for actor in ("plain", "main", "quitter", "signalled"):
            probe.unwind(actor)
        assert probe.ask("usage")["read_bytes"] < size_bytes / 4
        assert all(stack["whole"] for stack in probe.ask("stacks"))
        assert probe.ask("usage")["read_bytes"] > 2 * size_bytes


def test_dwarf_beyond_the_budget_costs_only_lines():
    with examine(build("waits.c"), LOCKPROF_DEBUG_DIRS="/usr/lib/debug",
                 LOCKPROF_DWARF_MB="1") as probe:
        stack = probe.stack("plain")
        assert "libc.so.6 needs" in probe.warnings()
    assert frame_of(stack, "start_thread")["line"] == 0
    assert frame_of(stack, "inner_step")["line"] == line_of("inner_step")


@contextlib.contextmanager
def debuginfod(folder, stall=False):
    """Yields a stripped program, the settings that name its server, and the server's requests."""
    program, debug = copy(build("waits.c"), folder), folder / "served"
    split(program, debug)
    files = {f"/buildid/{build_id(program)}/debuginfo": debug.read_bytes()}
    requests, finished = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if stall:
                finished.wait()
                return
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield program, {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                            "DEBUGINFOD_CACHE_PATH": str(folder / "cache"),
                            "no_proxy": "127.0.0.1"}, requests
        finally:
            finished.set()
            server.shutdown()


def test_debuginfod_is_asked_only_on_request_and_never_while_unwinding(tmp_path):
    with debuginfod(tmp_path) as (program, settings, requests):
        assert names(program, **settings) == UNNAMED
        with examine(program, flags=["--debuginfod"], **settings) as probe:
            probe.unwind("plain")
            assert requests == []
            assert functions(probe.ask("stacks")[0], "waits") == NAMED
        assert len(requests) == len(set(requests)) == 2


def test_stalled_debuginfod_is_given_up_for_all_files(tmp_path):
    with debuginfod(tmp_path, stall=True) as (program, settings, requests):
        with examine(program, flags=["--debuginfod"], DEBUGINFOD_MAXTIME="1", **settings) as probe:
            assert "pthread_mutex_lock" in functions(probe.stack("plain"))
            assert "debuginfod ran out of time" in probe.warnings()
        assert len(requests) == 1


def test_debuginfod_without_a_server_says_so():
    with examine(build("waits.c"), flags=["--debuginfod"]) as probe:
        assert "set DEBUGINFOD_URLS" in probe.warnings()
