"""The image, under podman, with what the DaemonSet grants and no more. `make test-packages` runs this."""

import contextlib
import json
import subprocess

import pytest
import yaml

import harness
import sandbox
from privileges import assert_names_the_mutex
from shipped import VERSION
from test_scopes import cgroup  # noqa: F401

IMAGE = f"localhost/lockprof:{VERSION}"
POD = yaml.safe_load((harness.ROOT / "docs/daemonset.yml").read_text())["spec"]["template"]["spec"]


@pytest.fixture
def podman(tmp_path_factory):
    folder = tmp_path_factory.mktemp("podman")
    command = ["podman", f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs",
               "--cgroup-manager=cgroupfs", "--events-backend=none"]

    def run(*args):
        done = subprocess.run([*command, *map(str, args)], capture_output=True, text=True,
                              timeout=harness.TIMEOUT_S)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("load", "-i", harness.BUILD / f"lockprof_{VERSION}_amd64.oci.tar")
    yield run
    run("rm", "--all", "--force", "--time=0")


def granted():
    security = POD["containers"][0]["securityContext"]
    assert POD["hostPID"] and security["capabilities"]["drop"] == ["ALL"]
    return ["--pid=host", "--read-only", "--cap-drop=all", "--security-opt=no-new-privileges",
            "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined",
            *(f"--cap-add={name}" for name in security["capabilities"]["add"])]
