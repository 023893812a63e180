"""The static program, the Debian package and the source archive. `make test-packages` runs this."""

import json
import subprocess
import tarfile

import pytest

import guest
import harness
from privileges import assert_names_the_mutex

VERSION = subprocess.check_output([harness.LOCKPROF, "--version"], text=True).split()[1]

# The workload starts, and then every shared library goes. NSS is told to load one.
ALONE = """
    set -e
    sleepy_mutex -d 600 >/dev/null &
    sleep 1
    rm -r /lib /lib64 /lockprof /usr/lib 2>/dev/null || true
    test ! -e /lib
    mkdir -p /etc
    echo 'passwd: systemd files' >/etc/nsswitch.conf
    echo 'admin:x:0:0::/:/bin/sh' >/etc/passwd
    ./lockprof doctor
    ./lockprof --json -p $! -u admin -d 1 >/out/traced.json
    ./lockprof record -o /tmp/saved -p $! -d 1
    ./lockprof report --json /tmp/saved >/out/recorded.json
    DEBUGINFOD_URLS=file:///tmp ./lockprof --debuginfod -p $! -d 0.1 2>/out/debuginfod
    ./lockprof watch --listen 9753 -p $! -i 0.2 &
    until wget -qO- http://127.0.0.1:9753/metrics | grep journal_lock; do kill -0 $!; sleep 1; done
    kill $!
    wait $!
"""


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_the_static_program_needs_no_library(kernel):
    # One CPU: QEMU's can race while the kernel patches its code, which each run makes it do.
    result = guest.run(ALONE, kernel=kernel, cpus=1, files=[harness.BUILD / "static/lockprof"])
    assert result.status == 0, result.stdout + result.stderr
    assert_names_the_mutex(json.loads(result.files["traced.json"]))
    assert_names_the_mutex(json.loads(result.files["recorded.json"]))
    assert b"static" in result.files["debuginfod"]


def test_the_package_works_away_from_the_checkout(tmp_path):
    subprocess.run(["dpkg-deb", "-x", harness.BUILD / f"lockprof_{VERSION}_amd64.deb", tmp_path],
                   check=True)
    assert_names_the_mutex(json.loads(subprocess.check_output(
        ["usr/bin/lockprof", "--json", "--", "usr/libexec/lockprof/workloads/sleepy_mutex", "-d",
         "1"], cwd=tmp_path)))
    assert (tmp_path / "usr/share/zsh/vendor-completions/_lockprof").is_file()


def test_the_source_archive_builds_and_installs(tmp_path):
    with tarfile.open(harness.BUILD / f"lockprof-{VERSION}.tar.gz") as archive:
        archive.extractall(tmp_path)
    subprocess.run(["make", "-s", "-j2", "install", "BUILD=build", "CFLAGS=-O0",
                    f"PREFIX={tmp_path}"], cwd=tmp_path / f"lockprof-{VERSION}", check=True)
    assert VERSION in subprocess.check_output([tmp_path / "bin/lockprof", "-V"], text=True)
