"""Take files out of the packages of any Debian release, with no change to the host."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

# The host's release, whose packages apt can find as it is.
CODENAME = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
ARCHITECTURE = "amd64"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# After a package: also the libraries and headers that it depends on.
WITH_LIBRARIES = ":with-libraries"


class Unavailable(Exception):
    """A file is not in the cache and could not be fetched."""


def _call(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, env={**os.environ, "LC_ALL": "C"},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{command[0]}: " + " ".join(done.stderr.splitlines()[-1:]))
    return done.stdout


def _newest(pattern: str, names: Sequence[str]) -> str:
    matching = [name for name in names if re.fullmatch(pattern, name)]
    if not matching:
        raise Unavailable(f"apt knows no package {pattern}")
    return max(matching, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def _download(patterns: Sequence[str], folder: Path, options: Sequence[str]) -> None:
    names = _call(["apt-cache", *options, "pkgnames"], folder).split()
    wanted = [_newest(pattern.removesuffix(WITH_LIBRARIES), names) for pattern in patterns]
    if roots := [name for name, pattern in zip(wanted, patterns)
                 if pattern.endswith(WITH_LIBRARIES)]:
        plan = _call(["apt-get", *options, "--simulate", "--no-install-recommends", "install",
                      *roots], folder)
        wanted += re.findall(r"^Inst (\S*(?:lib|-dev)\S*)", plan, re.M)
    _call(["apt-get", *options, "-o", "Acquire::Retries=3", "download", *set(wanted)], folder)


def _update(options: Sequence[str]) -> list[str]:
    """Return apt's errors. One broken source fails it, though Debian's lists may have arrived."""
    update = subprocess.run(["apt-get", "-qq", *options, "update"], stdin=subprocess.DEVNULL,
                            env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True)
    return [line for line in update.stderr.splitlines() if "unsandboxed" not in line]


def _mirrors(folder: Path, options: Sequence[str]) -> list[str]:
    return _call(["apt-get", *options, "indextargets", "--format", "$(REPO_URI)",
                  "Origin: Debian", f"Codename: {CODENAME}"], folder).split()


def _sources(mirror: str, release: str) -> str:
    """Some of Debian 12's kernels are only in the security archive, beside the main one."""
    archives = [(mirror, release)]
    if release in (CODENAME, "bookworm"):
        archives.append((f"{mirror.rstrip('/')}-security", f"{release}-security"))
    return "".join(f"deb [signed-by={KEYRING}] {uri} {suite} main\n" for uri, suite in archives)


def _download_with_own_lists(patterns: Sequence[str], release: str, architecture: str,
                             folder: Path) -> None:
    """Use the host's mirror with package lists of our own, which needs no root."""
    (folder / "lists/partial").mkdir(parents=True)
    options = ["-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}",
               "-o", "Dir::State::Status=/dev/null"]  # or apt prefers what the host has installed
    errors = []
    if not (mirrors := _mirrors(folder, [])):  # The host has no lists.
        errors = _update(options)
        mirrors = _mirrors(folder, options)
    if not mirrors:
        raise Unavailable("; ".join([f"apt has no source for Debian {CODENAME}", *errors[:1]]))
    sources = folder / "sources.list"
    sources.write_text(_sources(mirrors[0], release))
    options += ["-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=/dev/null",
                "-o", f"APT::Architecture={architecture}",
                "-o", f"APT::Architectures={architecture}"]
    errors = _update(options)
    try:
        _download(patterns, folder, options)
    except Unavailable as error:
        raise Unavailable("; ".join([str(error), *errors[:1]])) from None


def _download_with_hosts_lists(patterns: Sequence[str], folder: Path) -> bool:
    """False if they lack a package, or name a withdrawn build."""
    try:
        _download(patterns, folder, [])
    except Unavailable:
        for archive in folder.glob("*.deb"):
            archive.unlink()
        return False
    return True


def _keep_links_inside(tree: Path) -> None:
    for link in tree.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(tree / target.relative_to("/"), link.parent))


def _fetch(patterns: Sequence[str], release: str, architecture: str, member: str,
           target: Path) -> None:
    if not shutil.which("apt-get"):
        raise Unavailable("this machine has no apt")
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        folder = Path(name).resolve()
        if ((release, architecture) != (CODENAME, ARCHITECTURE)
                or not _download_with_hosts_lists(patterns, folder)):
            _download_with_own_lists(patterns, release, architecture, folder)
        for archive in folder.glob("*.deb"):
            _call(["dpkg-deb", "-x", str(archive), "tree"], folder)
        _keep_links_inside(folder / "tree")
        if not (found := next(folder.glob(str(Path("tree", member))), None)):
            raise Unavailable(f"the package has no {member}")
        found.rename(target)


def extract(packages: str, member: str, target: Path, release: str = CODENAME,
            architecture: str = ARCHITECTURE) -> None:
    """Unless `target` exists, make it from the file or folder that the glob `member` names.

    `packages` are regular expressions, with spaces between them. Each stands for the matching
    name with the highest numbers. apt checks them all against Debian's archive keys.
    """
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not target.exists():
            _fetch(packages.split(), release, architecture, member, target)
    finally:
        os.close(folder)
