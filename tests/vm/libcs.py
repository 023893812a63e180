#!/usr/bin/python3
"""Link the workloads against another Debian release's libc, for `make validate LIBC=NAME`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import debs

ROOT = Path(__file__).resolve().parents[2]
RELEASES = {"debian11": "bullseye", "debian13": "trixie"}
# glibc loads libgcc_s to end a thread, and the host's needs the host's glibc.
PACKAGES = "libc6 libc6-dev linux-libc-dev libgcc-s1"


def compiler(libc: str, main_build: Path) -> str:
    """With DT_RPATH, unlike DT_RUNPATH, the libraries find one another in its tree too."""
    # Any higher, and make would include its etc/*.d.
    sysroot = main_build.resolve() / libc / "libc/sysroot"
    debs.extract(PACKAGES, ".", sysroot, RELEASES[libc])
    # Debian 13's packages count on these links being there.
    for name in ("lib", "lib64"):
        if not (sysroot / name).exists():
            (sysroot / name).symlink_to(f"usr/{name}")
    libraries = sysroot / "lib/x86_64-linux-gnu"
    return (f"{os.environ.get('CC', 'cc')} --sysroot={sysroot} -B{sysroot}/usr/lib/x86_64-linux-gnu"
            f" -Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2"
            f",--disable-new-dtags,-rpath={libraries}")


def build(libc: str, main_build: Path, workloads: Sequence[str]) -> Path:
    """Return a build folder with those workloads, and with the lockprof of `main_build`."""
    folder = main_build.resolve() / libc
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={folder}", f"CC={compiler(libc, main_build)}",
                    *(folder / "workloads" / name for name in workloads)], check=True)
    if not (folder / "lockprof").is_symlink():
        (folder / "lockprof").symlink_to("../lockprof")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libc", choices=RELEASES)
    parser.add_argument("build", type=Path, help="they go to a folder in this, named as the libc")
    parser.add_argument("workloads", nargs="+", metavar="workload")
    arguments = parser.parse_args()
    try:
        build(arguments.libc, arguments.build, arguments.workloads)
    except debs.Unavailable as error:
        sys.exit(f"libcs.py: cannot fetch the libc ({error}); give apt a Debian mirror that has "
                 f"{RELEASES[arguments.libc]}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # make has said why


if __name__ == "__main__":
    main()
