#!/usr/bin/python3
"""Unpack Debian's packages for another architecture, to build against and for a guest to run."""

import argparse
import sys
from pathlib import Path

import debs

LIBRARIES = """libc6-dev libbpf-dev libelf-dev libdw-dev libglib2.0-dev libiberty-dev libjson-c-dev
    zlib1g-dev liblzma-dev libzydis-dev libsqlite3-dev libncurses-dev libmicrohttpd-dev
    libprotobuf-c-dev libbz2-dev""".split()
FOR_GUESTS = ["busybox-static", r"python3\.\d+-minimal", r"libpython3\.\d+-stdlib"]


def fetch(architecture: str, folder: Path) -> Path:
    packages = [name + debs.WITH_LIBRARIES for name in LIBRARIES] + FOR_GUESTS
    debs.extract(" ".join(packages), ".", folder, architecture=architecture)
    # Debian 13's packages have nothing outside /usr, and count on these.
    for name in "bin", "lib":
        if not (folder / name).exists():
            (folder / name).symlink_to(f"usr/{name}")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=["amd64", "arm64"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        fetch(arguments.architecture, arguments.folder)
    except debs.Unavailable as error:
        sys.exit(f"sysroots.py: cannot fetch the libraries ({error}); give apt a Debian mirror, "
                 "or set SYSROOT to a tree that has them")


if __name__ == "__main__":
    main()
