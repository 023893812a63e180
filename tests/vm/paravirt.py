"""Turn on the paravirtual spinlocks that a kernel uses under KVM, with no KVM.

They change what lockprof meets: every contender of a spinlock fires the contention tracepoints,
where natively the first does not. But an emulated CPU cannot claim to be KVM's. So gdb stops the
kernel at the point where it would run kvm_spinlock_init, runs that, and answers its question to
the hypervisor. Nothing could wake a halted CPU, so waiters spin on where they would halt.
"""

import contextlib
import socket
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

GDB = "gdb"
# The functions must be at the same addresses in each boot.
KERNEL_ARGUMENTS = ["nokaslr"]
FUNCTIONS = ["native_smp_prepare_boot_cpu", "kvm_spinlock_init", "kvm_wait", "kvm_kick_cpu"]
# A guest's script, whose output `addresses` reads.
LIST_FUNCTIONS = f"grep -E ' ({'|'.join(FUNCTIONS)})$' /proc/kallsyms"

COMMANDS = """
set $ENDBR64 = 0xfa1e0ff3
set $CPUID = 0xa20f
set $CALL = 0xe8
set $RET = 0xc3
set $KVM_CPUID_FEATURES = 0x40000001
set $KVM_FEATURE_PV_UNHALT = 7

# ftrace checks the 5 bytes that it owns at the start of each function, so return after those.
define make_empty
    set *(unsigned char *)($arg0 + (*(unsigned int *)$arg0 == $ENDBR64 ? 4 : 0) + 5) = $RET
end

target remote {socket}
hbreak *{native_smp_prepare_boot_cpu}
continue
delete
make_empty {kvm_wait}
make_empty {kvm_kick_cpu}

# This early, those bytes call __fentry__, which does nothing. Divert that call.
while *(unsigned char *)$pc != $CALL
    stepi
end
set $here = $pc + 5
stepi
set $pc = {kvm_spinlock_init}

# It asks CPUID for KVM's hints, and then for its features. Both are in one leaf.
set $answers = 0
while $answers < 2 && $pc != $here
    set $asks = *(unsigned short *)$pc == $CPUID && $eax == $KVM_CPUID_FEATURES
    stepi
    if $asks
        set $rax = 1 << $KVM_FEATURE_PV_UNHALT
        set $answers = $answers + 1
    end
end
detach
"""


def addresses(listing: str) -> dict[str, str]:
    return {name: f"0x{address}" for address, _, name in map(str.split, listing.splitlines())}


@contextlib.contextmanager
def debugger(functions: Mapping[str, str], folder: Path) -> Iterator[int]:
    """Run gdb for one boot. Yields a listening socket, for `qemu_options`."""
    path, commands = folder / "gdb.socket", folder / "gdb.commands"
    path.unlink(missing_ok=True)
    commands.write_text(COMMANDS.format(socket=path, **functions))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        with subprocess.Popen([GDB, "-nx", "-batch-silent", "-ex", "set remotetimeout 60",
                               "-ex", "set architecture i386:x86-64", "-x", commands],
                              stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as gdb:
            try:
                yield listener.fileno()
            finally:
                gdb.kill()


def qemu_options(listener: int) -> list[str]:
    return ["-S", "-chardev", f"socket,id=gdb,fd={listener},server=on,wait=off",
            "-gdb", "chardev:gdb"]
