#!/usr/bin/python3
"""Run a shell script as root on a Debian kernel under QEMU, with no network.

The guest has busybox, and on its PATH lockprof and the workloads from $LOCKPROF_BUILD (default:
build). The script starts in /files, which holds the given files; write ./NAME for one that shares
its name with a busybox command. What the script leaves in /out comes back. Kernels are cached in
$LOCKPROF_KERNELS (default: $LOCKPROF_BUILD/vm). A name that ends in -pv is that kernel with
paravirtual spinlocks, as under KVM. One that ends in -arm64 has that architecture, the programs
of `make ARCH=arm64`, and /usr/bin/python3.N.

The command's exit status is the script's, or 125 if the guest failed.
"""

import argparse
import base64
import contextlib
import functools
import gzip
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Optional

import arm64
import initramfs
import kernels
import paravirt

HERE = Path(__file__).resolve().parent
# Those that every test runs on.
KERNELS = ("6.1", "6.12", "6.12-rt", "7.3-pv")
ALL_KERNELS = (*kernels.PACKAGES, *(f"{kernel}-pv" for kernel in kernels.PACKAGES
                                    if not arm64.is_its(kernel)))
DEFAULT_KERNEL = "6.12"
DEFAULT_CPUS = 2
DEFAULT_TIMEOUT_S = 120
# For the boot, and again for the end: each takes a few seconds on an idle host.
ALLOWANCE_S = 45
# What init.sh prints just before it runs the script.
BOOTED = "init: booted"
QEMU = "qemu-system-x86_64"
BUSYBOX = Path("/bin/busybox")

# Disk and virtio drivers are modules and a serial port is slow, so results come back through
# memory: the guest's RAM is a host file, with a window that the guest's kernel leaves alone.
MEMORY_MB = 1536
WINDOW_START_MB = 256
WINDOW_SIZE_MB = 128
# An arm64 kernel leaves no such window, so there they are printed after all.
PRINTED_FILES = re.compile(r"^init: files\n(.*)^init: end of files\n", re.M | re.S)

KERNEL_ARGUMENTS = [
    "loglevel=5", "log_buf_len=1M", "cryptomgr.notests",
    # Stop at the first fault. With -no-reboot, a panic ends QEMU.
    "panic=-1", "oops=panic", "panic_on_warn=1", "softlockup_panic=1",
    "sysctl.kernel.panic_on_rcu_stall=1", "sysctl.kernel.softlockup_all_cpu_backtrace=1",
    # The kernel patches most of its code as it boots, so init.sh starts the other CPUs after that.
    "maxcpus=1",
]
X86_KERNEL_ARGUMENTS = [
    "console=ttyS0", f"memmap={WINDOW_SIZE_MB}M${WINDOW_START_MB}M",
    f"WINDOW_START_MB={WINDOW_START_MB}", f"WINDOW_SIZE_MB={WINDOW_SIZE_MB}",
    # A busy host stalls emulated CPUs, which the kernel would take for broken timers.
    "no_timer_check", "tsc=reliable",
    *paravirt.KERNEL_ARGUMENTS,
]
KERNEL_FAULT = re.compile(
    r"^\[[ \d.]+\] (.*(?:Kernel panic|\bBUG:|kernel BUG at|WARNING: CPU|Oops|hard LOCKUP"
    r"|detected stall|blocked for more than).*)", re.M)

# The kernel patches its code (to switch a tracepoint on, say) by way of a passing int3. QEMU 7.2's
# threads can race, and run that int3 after it has gone: the kernel then oopses, or retries for ever
# at the patched nop or jump. Once the script has begun, the guest is run again only for these two.
# Either of them outside the kernel's own functions, as in a freed BPF program, is a real fault.
KERNEL_RIP = r"(?:(?!RIP:).)*RIP: 0010:(?!bpf_prog_)[\w.]+\+0x"
STALE_BREAKPOINT = re.compile(
    rf"int3: 0000 \[#1\]{KERNEL_RIP}|(?:detected stall|soft lockup){KERNEL_RIP}[^\n]*\n"
    r"[^\n]*<(?:66> 90|0f> 1f 44|eb>|e9>)", re.S)
# If the CPU that retries has interrupts off, the lock-up is reported by the one that patches. Every
# CPU's stack follows, and a fault of lockprof's would have put BPF in one of them.
STUCK_PATCHING = re.compile(
    r"soft lockup(?=.*text_poke_bp_batch)(?=.*NMI backtrace for cpu)"
    r"(?!.*(?:bpf_prog_[0-9a-f]{16}|bpf_trace_run|trace_call_bpf|bpf_overflow|bpf_iter_run))", re.S)
ATTEMPTS = 3


class GuestError(Exception):
    """The guest could not start, its kernel reported a fault, or time ran out."""


@dataclass(frozen=True)
class Setup:
    """The machine to boot."""

    kernel: str = DEFAULT_KERNEL
    cpus: int = DEFAULT_CPUS
    timeout_s: float = DEFAULT_TIMEOUT_S
    kernel_arguments: Sequence[str] = ()
    # Its clocks advance by a nanosecond for each instruction, whatever the host does.
    counts_instructions: bool = False


@dataclass(frozen=True)
class Result:
    """What a script did. Bytes that are not UTF-8 are kept as surrogate escapes."""

    status: int
    stdout: str
    stderr: str
    files: dict[str, bytes]  # by path below /out
    kernel_log: str


def _build_folder() -> Path:
    return Path(os.environ.get("LOCKPROF_BUILD") or HERE.parents[1] / "build")


def _kernel_image(kernel: str) -> Path:
    if kernel not in ALL_KERNELS:
        raise GuestError(f"unknown kernel {kernel}; choose one of {', '.join(ALL_KERNELS)}")
    cache = Path(os.environ.get("LOCKPROF_KERNELS") or _build_folder() / "vm")
    try:
        return kernels.image(kernel.removesuffix("-pv"), cache)
    except kernels.KernelUnavailable as error:
        raise GuestError(str(error)) from None


def _contents(kernel: str, files: Iterable[Path]) -> dict[str, Path]:
    """Map each path in the guest to its file on the host."""
    build = _build_folder()
    contents = {"/init": HERE / "init.sh", "/bin/busybox": BUSYBOX}
    if arm64.is_its(kernel):
        contents |= arm64.system_files(build)
        build /= "arm64"
    if (build / "lockprof").is_file():
        contents["/lockprof/lockprof"] = build / "lockprof"
    for path in build.glob("workloads/*"):
        if path.is_file():
            contents[f"/workloads/{path.name}"] = path
    for path in files:
        if not path.is_file():
            raise GuestError(f"cannot copy {path} to the guest: it is not a file")
        if contents.setdefault(f"/files/{path.name}", path) != path:
            raise GuestError(f"two files are named {path.name}; rename one")
    return contents


def is_qemus_fault(console: str) -> bool:
    return BOOTED not in console or bool(STALE_BREAKPOINT.search(console)
                                         or STUCK_PATCHING.search(console))


def _clock_rate(counts_instructions: bool) -> list[str]:
    """The guest reads the host's TSC, and on a busy host can misjudge its rate eightfold.

    With `lpj`, its ticks in one of Debian's jiffies, no CPU spends a second on measuring that.
    """
    found = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.M)
    rate_khz = 1_000_000 if counts_instructions else round(float(found[1]) * 500) if found else 0
    return [f"tsc_early_khz={rate_khz}", f"lpj={rate_khz * 1000 // 250}"] if rate_khz else []


@functools.cache
def _paravirt_functions(kernel: str) -> dict[str, str]:
    """Debian's System.map is a stub, so ask the kernel itself, in a boot of its own."""
    found = paravirt.addresses(run(paravirt.LIST_FUNCTIONS, kernel=kernel, cpus=1).stdout)
    if missing := set(paravirt.FUNCTIONS) - set(found):
        raise GuestError(f"Linux {kernel} has no {min(missing)}; adapt {paravirt.__file__} to it")
    return found


def _debugger(kernel: str, folder: Path) -> contextlib.AbstractContextManager[Optional[int]]:
    if not kernel.endswith("-pv"):
        return contextlib.nullcontext()
    return paravirt.debugger(_paravirt_functions(kernel.removesuffix("-pv")), folder)


def _machine(setup: Setup, memory: int) -> tuple[list[str], list[str]]:
    """QEMU with the options for the kernel's architecture, and the kernel's arguments for it."""
    if arm64.is_its(setup.kernel):
        return arm64.MACHINE, arm64.KERNEL_ARGUMENTS
    return [
        # A kernel that sees a hypervisor uses spinlocks that have no contention tracepoints.
        QEMU, "-cpu", "max,-hypervisor", "-machine", "pc,memory-backend=ram", "-object",
        f"memory-backend-file,id=ram,size={MEMORY_MB}M,share=on,mem-path=/proc/self/fd/{memory}",
    ], [*X86_KERNEL_ARGUMENTS, *_clock_rate(setup.counts_instructions)]


def _boot(setup: Setup, root: Path, memory: int, debugger: Optional[int]) -> tuple[str, bool]:
    """Run QEMU to its end. Return the console's text, and whether QEMU had to be killed."""
    machine, arguments = _machine(setup, memory)
    emulator = (["-icount", "shift=0"] if setup.counts_instructions
                else ["-accel", "tcg,thread=multi"])
    command = [
        "setpriv", "--pdeathsig", "KILL", *machine, *emulator, "-nodefaults", "-nic", "none",
        "-display", "none", "-smp", str(setup.cpus), "-m", f"{MEMORY_MB}M", "-no-reboot",
        "-serial", "stdio", "-kernel", str(_kernel_image(setup.kernel)), "-initrd", str(root),
        "-append", " ".join([*KERNEL_ARGUMENTS, *arguments, *setup.kernel_arguments,
                             f"TIMEOUT_S={setup.timeout_s:f}"]),
    ]
    files = [memory]
    if debugger is not None:
        command += paravirt.qemu_options(debugger)
        files.append(debugger)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, pass_fds=files) as qemu:
        try:
            killed = not _ends_in_time(qemu, setup.timeout_s)
        finally:
            qemu.kill()
        console, complaints = qemu.communicate()
    if qemu.returncode and not killed:
        raise GuestError(f"QEMU ended with status {qemu.returncode}\n"
                         + _printable(complaints + console))
    return _printable(console), killed


def _ends_in_time(qemu: subprocess.Popen[bytes], timeout_s: float) -> bool:
    for limit_s in (ALLOWANCE_S, timeout_s + ALLOWANCE_S):
        try:
            qemu.communicate(timeout=limit_s)
            return True
        except subprocess.TimeoutExpired as expired:
            if BOOTED not in _printable(expired.stdout or b""):
                break
    return False


def _printable(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r", "")


def _unpack(returned: BinaryIO) -> dict[str, bytes]:
    """Return the files that init.sh handed back: none, if it did not get that far."""
    try:
        with tarfile.open(fileobj=returned, mode="r:") as archive:
            return {member.name: file.read() for member in archive
                    if not member.issym() and (file := archive.extractfile(member))}
    except tarfile.ReadError:
        return {}


def decode_printed(text: str) -> bytes:
    """The kernel shares the console, so an error shows the lines that init.sh cannot have sent."""
    try:
        return gzip.decompress(base64.b64decode(text))
    except (ValueError, EOFError, OSError, zlib.error) as error:
        odd = [line for line in text.splitlines() if not re.fullmatch(r"[\w+/]{76}", line)]
        raise GuestError("\n".join([f"the guest's files were damaged on its console: {error}",
                                    *odd])) from error


def _take_files(memory: BinaryIO, console: str) -> tuple[dict[str, bytes], str]:
    """Also returns the rest of the console's text."""
    if printed := PRINTED_FILES.search(console):
        return _unpack(io.BytesIO(decode_printed(printed[1]))), console.replace(printed[0], "")
    memory.seek(WINDOW_START_MB << 20)
    return _unpack(memory), console


def _result(returned: dict[str, bytes], console: str, killed: bool, timeout_s: float) -> Result:
    def text(name: str) -> str:
        return returned.get(f"result/{name}", b"").decode(errors="surrogateescape")

    if fault := KERNEL_FAULT.search(console) or KERNEL_FAULT.search(text("kernel-log")):
        problem = f"the guest's kernel failed: {fault[1]}"
    elif BOOTED not in console:
        problem = f"the guest did not boot in {ATTEMPTS} attempts of {ALLOWANCE_S:g} s"
    elif killed or "result/timed-out" in returned:
        problem = f"the guest timed out after {timeout_s:g} s"
    elif not text("status"):
        problem = "the guest stopped without a result"
    else:
        files = {name.removeprefix("out/"): data for name, data in returned.items()
                 if name.startswith("out/")}
        return Result(int(text("status")), text("stdout"), text("stderr"), files,
                      text("kernel-log"))
    sections = {"console": console}
    for name in ("stdout", "stderr"):
        sections[f"end of {name}"] = _printable(returned.get(f"result/{name}", b"")[-4000:])
    raise GuestError("\n".join([problem, *(f"--- {title} ---\n{body.rstrip()}"
                                           for title, body in sections.items() if body)]))


def run(script: str, *, files: Iterable[Path | str] = (), **machine: Any) -> Result:
    """Boot a guest and run `script` in it. A script that fails is a Result, not a GuestError.

    `machine` has members of Setup.
    """
    setup = Setup(**machine)
    kernel = setup.kernel
    for tool in (_machine(setup, 0)[0][0], BUSYBOX, "cpio", "setpriv", paravirt.GDB):
        if not shutil.which(tool):
            raise GuestError(f"{tool} is missing; run: sudo .ci/packages test")
    if setup.cpus < 1 or setup.timeout_s <= 0:
        raise GuestError("the number of CPUs and the time-out must be above zero")
    contents = _contents(kernel, map(Path, files))
    _kernel_image(kernel)
    with tempfile.TemporaryDirectory(prefix="lockprof-guest-") as name:
        contents["/script"] = Path(name, "script")
        contents["/script"].write_bytes(os.fsencode(script))
        root = initramfs.pack(contents, Path(name))
        for attempt in range(1, ATTEMPTS + 1):
            with (open(os.memfd_create("guest-ram"), "rb") as memory,
                  _debugger(kernel, Path(name)) as debugger):
                console, killed = _boot(setup, root, memory.fileno(), debugger)
                returned, console = _take_files(memory, console)
            if not is_qemus_fault(console):
                break
            places = ", ".join(re.findall(r"RIP: 0010:(\S+)", console)[:2])
            warnings.warn(f"QEMU failed in attempt {attempt} of {ATTEMPTS}, at {places or 'boot'}")
    return _result(returned, console, killed, setup.timeout_s)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--kernel", choices=ALL_KERNELS, default=DEFAULT_KERNEL, help="default: %(default)s")
    add("--cpus", type=int, default=DEFAULT_CPUS, metavar="N",
        help="default: %(default)s; spinlock contention needs 4, or a -pv kernel")
    add("--file", action="append", default=[], metavar="PATH",
        help="copy this to /files, and its shared libraries to their places")
    add("--timeout", type=float, default=DEFAULT_TIMEOUT_S, metavar="S",
        help="seconds that the script may take (default: %(default)s)")
    add("--out", type=Path, metavar="FOLDER", help="save the files from /out here")
    add("--kernel-log", type=Path, metavar="FILE", help="save the kernel's log here")
    add("script", help="shell commands")
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    try:
        result = run(arguments.script, kernel=arguments.kernel, cpus=arguments.cpus,
                     files=arguments.file, timeout_s=arguments.timeout)
        sys.stdout.buffer.write(result.stdout.encode(errors="surrogateescape"))
        sys.stdout.flush()
        sys.stderr.buffer.write(result.stderr.encode(errors="surrogateescape"))
        if arguments.kernel_log:
            arguments.kernel_log.write_text(result.kernel_log, errors="surrogateescape")
        if arguments.out:
            for name, data in result.files.items():
                (arguments.out / name).parent.mkdir(parents=True, exist_ok=True)
                (arguments.out / name).write_bytes(data)
        elif result.files:
            print("guest.py: the files in /out were not saved; use --out", file=sys.stderr)
    except (GuestError, OSError) as error:
        print(f"guest.py: {error}", file=sys.stderr)
        return 125
    return result.status


if __name__ == "__main__":
    sys.exit(main())
