"""Take files out of a Debian package. Nothing is installed on the host, so no service starts."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

CODENAME = "bookworm"


class Unavailable(Exception):
    """A file is not in the cache and could not be fetched."""


def _call(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, env={**os.environ, "LC_ALL": "C"},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{command[0]}: " + " ".join(done.stderr.splitlines()[-1:]))
    return done.stdout


def _download(package: str, dependency: Optional[str], folder: Path,
              apt_options: Sequence[str]) -> Path:
    if dependency:
        depends = _call(["apt-cache", *apt_options, "depends", package], folder)
        found = re.search(rf"Depends: ({dependency})", depends)
        if not found:
            raise Unavailable(f"apt knows no {package} of that series")
        package = found[1]
    _call(["apt-get", *apt_options, "-o", "Acquire::Retries=3", "download", package], folder)
    return next(folder.glob("*.deb"))


def _update(options: Sequence[str]) -> list[str]:
    """Return apt's errors. One broken source fails it, though Debian's lists may have arrived."""
    update = subprocess.run(["apt-get", "-qq", *options, "update"], stdin=subprocess.DEVNULL,
                            env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True)
    return [line for line in update.stderr.splitlines() if "unsandboxed" not in line]


def _security_options(folder: Path, options: Sequence[str]) -> list[str]:
    """For a host with only the main archive, as debootstrap leaves it: the one beside that."""
    def archives(codename: str) -> list[str]:
        return _call(["apt-get", *options, "indextargets", "--format", "$(REPO_URI)",
                      "Origin: Debian", f"Codename: {codename}"], folder).split()

    main = archives(CODENAME)
    if not main or archives(f"{CODENAME}-security"):
        return []
    sources = folder / "sources.list"
    sources.write_text(f"deb {main[0]} {CODENAME} main\n"
                       f"deb {main[0].rstrip('/')}-security {CODENAME}-security main\n")
    return ["-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=/dev/null"]


def _download_with_fresh_lists(package: str, dependency: Optional[str], folder: Path) -> Path:
    """Use package lists of our own, which needs no root and leaves the host's as they are."""
    (folder / "lists/partial").mkdir(parents=True)
    options = ["-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    errors = _update(options)
    if security := _security_options(folder, options):
        options += security
        errors = _update(options)
    try:
        return _download(package, dependency, folder, options)
    except Unavailable as error:
        raise Unavailable("; ".join([str(error), *errors[:1]])) from None


def _fetch(package: str, dependency: Optional[str], member: str, target: Path) -> None:
    if not shutil.which("apt-get"):
        raise Unavailable("this machine has no apt")
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        folder = Path(name)
        try:
            archive = _download(package, dependency, folder, [])
        except Unavailable:  # The host's lists lack it, or name a withdrawn build.
            archive = _download_with_fresh_lists(package, dependency, folder)
        _call(["dpkg-deb", "-x", str(archive), "tree"], folder)
        next(folder.glob(f"tree/{member}")).rename(target)


def extract(package: str, member: str, target: Path, dependency: Optional[str] = None) -> None:
    """Unless `target` exists, make it from the file or folder that the glob `member` names.

    With `dependency`, a regular expression, it comes from that dependency of `package`.
    """
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not target.exists():
            _fetch(package, dependency, member, target)
    finally:
        os.close(folder)
