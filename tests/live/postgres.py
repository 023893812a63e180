"""Starts Debian's PostgreSQL. LOCKPROF_POSTGRES names another's bin folder."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator

import debs
from harness import BUILD
from serving import await_true


def find_programs(folder: Path) -> Path:
    """Installing the package would start a server. Its user may be unable to reach the build."""
    if "LOCKPROF_POSTGRES" in os.environ:
        return Path(os.environ["LOCKPROF_POSTGRES"])
    tree = BUILD / "servers/postgres"
    debs.extract(r"postgresql-\d+ postgresql-client-\d+", "usr", tree)
    shutil.copytree(tree, folder / "usr", symlinks=True,
                    ignore=shutil.ignore_patterns("bitcode", "doc", "locale", "man"))
    return next(folder.glob("usr/lib/postgresql/*/bin"))


def address(folder: Path) -> list[str]:
    return ["-h", str(folder), "-U", "admin", "postgres"]


@contextlib.contextmanager
def running(*options: str) -> Iterator[tuple[int, Path, Path]]:
    """Gives its pid, the folder of its programs, and that of its socket."""
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = find_programs(folder)
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [],
                     "cwd": folder}
        subprocess.run([programs / "initdb", "-N", "--no-locale", "-Atrust", "-Uadmin", "data"],
                       check=True, stdout=subprocess.DEVNULL, **as_nobody)
        with subprocess.Popen([programs / "postgres", "-Ddata", "-k", folder, "-h", "",
                               "--jit=off", *options], **as_nobody) as postmaster:
            try:
                await_true(lambda: not subprocess.run(
                    [programs / "psql", "-Xc", "", *address(folder)],
                    capture_output=True).returncode, "the server")
                yield postmaster.pid, programs, folder
            finally:
                postmaster.send_signal(signal.SIGQUIT)
