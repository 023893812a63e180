"""The programs that run at probes in user code, as this kernel has compiled them."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import harness

BPFTOOL = shutil.which("bpftool", path=f"{os.environ['PATH']}:/usr/sbin")
# On x86-64, a function with a private stack begins with: movabs $STACK, %r9; add %gs:OFFSET, %r9
PRIVATE_STACK = re.compile(rb"\x49\xb9.{8}\x65\x4c\x03\x0c\x25", re.S)


def bpftool(*words):
    return subprocess.check_output([BPFTOOL, *words], text=True)


def programs_of(pid):
    ids = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        # It opens and closes other files meanwhile.
        with contextlib.suppress(FileNotFoundError):
            ids.update(re.findall(r"^prog_id:\s+(\d+)", path.read_text(), re.M))
    return [json.loads(bpftool("--json", "prog", "show", "id", number)) for number in ids]


def has_private_stack(program):
    """Debian's bpftool cannot dump machine code, so this asks for struct bpf_prog_info itself."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    code = ctypes.create_string_buffer(program["bytes_jited"])
    request = struct.pack("16xI4xQ", len(code), ctypes.addressof(code))
    info = ctypes.create_string_buffer(request, len(request))
    fd = libbpf.bpf_prog_get_fd_by_id(program["id"])
    assert not libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint(len(info))))
    os.close(fd)
    assert any(code.raw), "the kernel hides its machine code: set kernel.kptr_restrict to 1"
    return bool(PRIVATE_STACK.search(code.raw))


def test_no_uprobe_program_gets_a_private_stack():
    """Such a program can be preempted, and the next thread would overwrite that stack."""
    command = harness.workload_command("long_wait", seconds=harness.TIMEOUT_S)
    with harness.tracing("--holds", "--switch-off", "workload_join", "--", *command) as terminal:
        uprobes = [program for program in programs_of(terminal.process.pid)
                   if program["type"] == "kprobe" and not program["name"].startswith("on_kprobe")]
        assert len(uprobes) == 5
        assert [program["name"] for program in uprobes if has_private_stack(program)] == []
        # This is what rules it out, on any architecture and with frames of any size.
        for program in uprobes:
            assert "bpf_tail_call" in bpftool("prog", "dump", "xlated", "id", str(program["id"]))
