"""Generated code is unwound by its frame pointer and named by /tmp/perf-PID.map."""

import os
import random
from pathlib import Path

import pytest

from scenes import build, examine, functions, functions_from, probing, running


@pytest.fixture
def jit():
    with examine(build("busy.c", "gcc -O2"), "interpreter") as probe:
        probe.map = Path(f"/tmp/perf-{probe.scene.pid}.map")
        probe.start = probe.scene.told["generated"]
        yield probe
        probe.map.unlink(missing_ok=True)


def name(probe):
    stack = probe.stack("interpreter")
    assert stack["whole"]
    assert functions(stack, "busy") == ["called_back", "interpreter"]
    (function,) = functions(stack, "[jit]")
    return function


def test_without_a_map_there_is_advice(jit):
    assert name(jit) is None
    assert "perf-PID.map" in jit.warnings()


def test_the_latest_whole_line_names_the_code(jit):
    jit.map.write_text(f"{jit.start:x} 8 JS:*old app.js:1\n")
    assert name(jit) == "JS:*old app.js:1"
    with jit.map.open("a") as file:
        file.write(f"0x{jit.start + 2:016x} 0x6 void Shop.buy(int)\n{jit.start:x} 8 unfinish")
    assert name(jit) == "void Shop.buy(int)"
    assert "perf-" not in jit.warnings()


def test_a_neighbour_does_not_lend_its_name(jit):
    jit.map.write_text(f"{jit.start:x} 2 before\n{jit.start + 7:x} 9 after\n")
    assert name(jit) is None


def test_map_of_an_earlier_process_is_ignored(jit):
    jit.map.write_text(f"{jit.start:x} 8 stale\n")
    os.utime(jit.map, (1e9, 1e9))
    assert name(jit) is None


def test_fifo_and_link_are_not_opened(jit, tmp_path):
    os.mkfifo(jit.map)
    assert name(jit) is None
    jit.map.unlink()
    (tmp_path / "other").write_text(f"{jit.start:x} 8 secret\n")
    jit.map.symlink_to(tmp_path / "other")
    assert name(jit) is None


def test_corrupt_lines_cost_only_themselves(jit):
    generator = random.Random(1)
    for round_ in range(1, 50):
        noise = bytes(generator.choices(b"0123456789abcdefffff  \n\0\xff-x", k=round_ * 40))
        jit.map.write_bytes(noise + f"\n{jit.start:x} 8 round{round_}\n".encode())
        assert name(jit) == f"round{round_}"
    assert "corrupt" in jit.warnings()


def test_generated_code_that_clears_the_frame_pointer_cuts_the_stack():
    with examine(build("busy.c", "gcc -O2"), "frameless") as probe:
        stack = probe.stack("interpreter")
    assert stack["frames"][-1]["module"] == "[jit]"
    assert not stack["whole"]


def test_map_in_a_container_is_found_by_inner_pid_even_after_exit():
    # The program is opened first, as the new /tmp may hide it.
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp; cp /dev/fd/3 /tmp/busy; exec /tmp/busy i'
    with running("unshare", "--pid", "--mount", "--kill-child", "sh", "-c", script,
                 build("busy.c", "gcc -O2")) as scene:
        scene.pid = int(Path(f"/proc/{scene.pid}/task/{scene.pid}/children").read_text())
        scene.told["interpreter"] = max(map(int, os.listdir(f"/proc/{scene.pid}/task")),
                                        key=lambda tid: tid != scene.pid)
        Path(f"/proc/{scene.pid}/root/tmp/perf-1.map").write_text(
            f"{scene.told['generated']:x} 8 inside\n")
        with probing(scene) as probe:
            probe.unwind("interpreter")
            os.kill(scene.pid, 9)
            scene.process.wait()
            (stack,) = probe.ask("stacks")
    assert functions_from(stack, "pause")[1:4] == ["called_back", "inside", "interpreter"]
