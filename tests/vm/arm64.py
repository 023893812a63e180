"""What is particular to an arm64 guest."""

import os
import re
import subprocess
import tarfile
from collections.abc import Iterable
from pathlib import Path

import debs
import sysroots

ROOT = Path(__file__).resolve().parents[2]
SIGNING = "-mbranch-protection=standard"
# The architecture's own algorithm for signing pointers is many times slower to emulate.
MACHINE = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off"]
KERNEL_ARGUMENTS = ["console=ttyAMA0"]
# The host's ldd cannot tell which libraries a program needs, so the guest gets them all.
SYSTEM_FILES = re.compile(r"(usr/)?bin/busybox|usr/bin/python3\.\d+"
                          r"|usr/lib/python3\.\d+/.*\.(py|so)"
                          r"|(usr/)?lib/(aarch64-linux-gnu/)?[^/]*\.so\.\d+(\.0)?")
STARTING_FILES = ["/bin/busybox", "/lib/ld-linux-aarch64.so.1"]


def is_its(kernel: str) -> bool:
    return kernel.endswith("-arm64")


def _sysroot(build: Path) -> Path:
    return sysroots.fetch("arm64", build / "vm/sysroot-arm64")


def make(build: Path, *targets: str, folder: str = "arm64",
         flags: Iterable[str] = ()) -> list[Path]:
    """Returns the targets' paths. Make must see the relative names that its own runs have used."""
    output = Path(os.path.relpath(build / folder, ROOT))
    subprocess.run(["make", "-s", "-j2", "-C", ROOT, "ARCH=arm64", "WERROR=1", f"BUILD={output}",
                    f"SYSROOT={_sysroot(build)}", *flags, *(output / name for name in targets)],
                   check=True)
    return [build / folder / name for name in targets]


def signed_workloads(build: Path, names: Iterable[str]) -> list[Path]:
    """Builds them so that they sign their return addresses."""
    return make(build, *(f"workloads/{name}" for name in names), folder="arm64-signed",
                flags=[f"WORKLOAD_CFLAGS=-O2 -g -fomit-frame-pointer {SIGNING}"])


def system_files(build: Path) -> dict[str, Path]:
    """Map each path in the guest to its file on the host."""
    sysroot = _sysroot(build)
    files = {f"/{name}": path for path in sysroot.rglob("*")
             if SYSTEM_FILES.fullmatch(name := str(path.relative_to(sysroot))) and path.is_file()}
    # Debian 13 has these under /usr alone.
    return files | {name: files[f"/usr{name}"] for name in STARTING_FILES if f"/usr{name}" in files}


def java_archive(build: Path) -> Path:
    """Debian's Java, for a guest to unpack at its root."""
    tree, archive = build / "vm/java-arm64", build / "vm/java-arm64.tar"
    debs.extract(r"openjdk-\d+-jre-headless libstdc\+\+6", ".", tree, architecture="arm64")
    with tarfile.open(archive, "w") as output:
        for folder in "etc", "usr/lib":
            output.add(tree / folder, folder)
    return archive
