"""Starts lockprof and its peers on one process, and reads what each costs."""

import collections
import concurrent.futures
import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

BUILD = Path(os.environ.get("LOCKPROF_BUILD", Path(__file__).resolve().parents[2] / "build"))
TIMEOUT_S = 120
HAS_BEGUN = re.compile(r"\b([Tt]racing\b(?!/)|serving)")

# What bcc's futexctn does: time by lock and user stack.
FUTEX_SCRIPT = """
tracepoint:syscalls:sys_enter_futex /pid == PID/ {
    $op = args->op & 127;
    if ($op == 0 || $op == 9) { @since[tid] = nsecs; @word[tid] = args->uaddr; }
}
tracepoint:syscalls:sys_exit_futex /pid == PID && @since[tid]/ {
    @wait[@word[tid], ustack] = sum(nsecs - @since[tid]);
    delete(@since[tid]); delete(@word[tid]);
}"""
CONTENTION_SCRIPT = """
tracepoint:lock:contention_begin /pid == PID && !@since[tid]/ { @since[tid] = nsecs; }
tracepoint:lock:contention_end /pid == PID && @since[tid]/ {
    @wait[args->lock_addr, kstack] = sum(nsecs - @since[tid]);
    delete(@since[tid]);
}"""
# The time held, by lock and user stack.
HOLDS_SCRIPT = """
uprobe:libc:pthread_mutex_lock { @lock[tid] = arg0; @stack[tid, arg0] = ustack; }
uretprobe:libc:pthread_mutex_lock /@lock[tid]/ { @since[tid, @lock[tid]] = nsecs; }
uprobe:libc:pthread_mutex_unlock /@since[tid, arg0]/ {
    @held[arg0, @stack[tid, arg0]] = sum(nsecs - @since[tid, arg0]);
    delete(@since[tid, arg0]);
}"""
# Its timers are attached last.
READY_SCRIPT = 'interval:ms:10 /!@ready/ { @ready = 1; printf("Tracing\\n"); }'
# The peers need tracefs, which they get in a mount namespace of their own.
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c",
                "mount -t tmpfs none /sys/kernel/debug && mkdir /sys/kernel/debug/tracing && "
                'mount -t tracefs none /sys/kernel/debug/tracing && exec "$@"', "sh"]


@dataclass(frozen=True)
class Tracer:
    name: str
    command: Sequence[str]  # PID stands for the target's
    is_silent: bool = False  # it does not say when it has begun


def lockprof(*options: str) -> Tracer:
    return Tracer(" ".join(["lockprof", *options]),
                  [str(BUILD / "lockprof"), "-p", "PID", *options])


def watch(*options: str) -> Tracer:
    return Tracer("watch", [str(BUILD / "lockprof"), "watch", "-p", "PID", "--listen", "0",
                            *options])


UNTRACED = Tracer("untraced", [])
BPFTRACE_FUTEX = Tracer("bpftrace", [*WITH_TRACEFS, "bpftrace", "-e", READY_SCRIPT + FUTEX_SCRIPT])
BPFTRACE_CONTENTION = Tracer("bpftrace",
                             [*WITH_TRACEFS, "bpftrace", "-e", READY_SCRIPT + CONTENTION_SCRIPT])
BPFTRACE_HOLDS = Tracer("bpftrace", [*WITH_TRACEFS, "bpftrace", "-p", "PID", "-e",
                                     READY_SCRIPT + HOLDS_SCRIPT])
OFFCPUTIME = Tracer("offcputime", [*WITH_TRACEFS, "/usr/sbin/offcputime", "-p", "PID"], True)


@dataclass
class Costs:
    """Filled in as the tracer runs and ends."""

    pid: int = 0
    start_s: float = 0
    end_s: float = 0
    cpu_s: float = 0
    memory_mb: float = 0  # the peak resident size, and its BPF maps
    output: str = ""
    terminal: int = -1

    def drain_while(self, action: Callable[[], object]) -> None:
        """A tracer that draws on its terminal would stop once that is full."""
        with concurrent.futures.ThreadPoolExecutor() as pool:
            done = pool.submit(action)
            while not done.done():
                if select.select([self.terminal], [], [], 0.1)[0]:
                    read(self.terminal, 0)
            done.result()

    def bpf_objects(self, kind: str) -> dict[int, dict[str, str]]:
        """The tracer's BPF objects of one kind (map, prog or link), by id."""
        found = {}
        with contextlib.suppress(OSError):
            for info in Path(f"/proc/{self.pid}/fdinfo").iterdir():
                fields = fields_of(info)
                if f"{kind}_id" in fields and f"{kind}_type" in fields:
                    found[int(fields[f"{kind}_id"])] = fields
        return found


def fields_of(info: Path) -> dict[str, str]:
    with contextlib.suppress(OSError):
        return dict(re.findall(r"^(\w+):\s+(\w+)$", info.read_text(), re.M))
    return {}


def read(terminal: int, timeout_s: float) -> str:
    """Empty at the end."""
    if not select.select([terminal], [], [], timeout_s)[0]:
        raise TimeoutError("a tracer has been silent for too long")
    try:
        return os.read(terminal, 1 << 16).decode(errors="replace")
    except OSError:
        return ""


def read_to_the_end(terminal: int, costs: Costs) -> int:
    """Returns the peak resident size. That of wait4() would be this script's, if it is larger."""
    peak_kb, deadline = 0, time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{costs.pid}/status").read_text())
        peak_kb = int(peak[1]) if peak else peak_kb
        if select.select([terminal], [], [], 0.005)[0]:
            text = read(terminal, 0)
            if not text:
                return peak_kb
            costs.output += text
    raise TimeoutError("a tracer has not ended")


def await_detached(programs: Sequence[int]) -> None:
    """The kernel may take a second over it, and the next measurement must not pay for that."""
    for program in programs:
        while (fd := ctypes.CDLL("libbpf.so.1").bpf_prog_get_fd_by_id(program)) >= 0:
            os.close(fd)
            time.sleep(0.05)


@contextlib.contextmanager
def attached(tracer: Tracer, pid: int) -> Iterator[Costs]:
    """The block runs once the tracer says that it traces. It has a terminal, as for a user."""
    costs = Costs()
    if not tracer.command:
        yield costs
        return
    terminal, its_end = os.openpty()
    began = time.monotonic()
    process = subprocess.Popen([word.replace("PID", str(pid)) for word in tracer.command],
                               stdin=subprocess.DEVNULL, stdout=its_end, stderr=its_end)
    os.close(its_end)
    costs.pid, costs.terminal = process.pid, terminal
    programs: list[int] = []
    try:
        while tracer.is_silent and not costs.bpf_objects("link"):
            if process.poll() is not None:
                raise RuntimeError(f"{tracer.name} did not start: {read(terminal, TIMEOUT_S)}")
            time.sleep(0.01)
        while not tracer.is_silent and not HAS_BEGUN.search(costs.output):
            text = read(terminal, TIMEOUT_S)
            if not text:
                raise RuntimeError(f"{tracer.name} did not start: {costs.output}")
            costs.output += text
        costs.start_s = time.monotonic() - began
        programs = list(costs.bpf_objects("prog"))
        yield costs
        maps_bytes = sum(int(fields["memlock"]) for fields in costs.bpf_objects("map").values())
        began = time.monotonic()
        process.send_signal(signal.SIGINT)
        # bpftrace misses a signal that comes while it is not polling.
        while tracer.name == "bpftrace" and not select.select([terminal], [], [], 1)[0]:
            process.send_signal(signal.SIGINT)
        resident_kb = read_to_the_end(terminal, costs)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        costs.end_s = time.monotonic() - began
        costs.cpu_s = usage.ru_utime + usage.ru_stime
        costs.memory_mb = resident_kb / 1024 + maps_bytes / 2**20
    finally:
        if process.returncode is None:
            process.kill()
            process.wait()
        os.close(terminal)
        await_detached(programs)


def process_time_ns(pid: int) -> int:
    """From the process's CPU clock, which also has the threads that have ended."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime_ns(clock.value)


def times_so_far(libbpf: ctypes.CDLL, pid: int, programs: Sequence[int]) -> collections.Counter:
    times = collections.Counter(process=process_time_ns(pid))
    for fd in programs:
        times[program_name(libbpf, fd)] += int(
            fields_of(Path(f"/proc/self/fdinfo/{fd}"))["run_time_ns"])
    return times


def own_time_ns(costs: Costs, action: Callable[[], object]) -> dict[str, int]:
    """The CPU time during the action of the tracer's "process", and of each BPF program by name.

    The kernel times BPF programs, which slows them, only while the first descriptor is open.
    """
    libbpf = ctypes.CDLL("libbpf.so.1")
    fds = [libbpf.bpf_enable_stats(0),
           *map(libbpf.bpf_prog_get_fd_by_id, costs.bpf_objects("prog"))]
    if min(fds) < 0:
        raise RuntimeError(f"cannot time BPF programs: {os.strerror(-min(fds))}")
    try:
        before = times_so_far(libbpf, costs.pid, fds[1:])
        action()
        times = times_so_far(libbpf, costs.pid, fds[1:])
        times.subtract(before)
        # The task iterator runs within the process.
        del times["on_task"]
        return times
    finally:
        for fd in fds:
            os.close(fd)


def program_name(libbpf: ctypes.CDLL, fd: int) -> str:
    """The name is the last 16 of the first 80 bytes of a struct bpf_prog_info."""
    info = ctypes.create_string_buffer(80)
    libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint(len(info))))
    return info.raw[-16:].rstrip(b"\0").decode()
