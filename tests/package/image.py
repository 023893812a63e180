"""The image under podman, with only what the DaemonSet grants. `make test-packages` runs this."""

import json
import shutil
import subprocess

import pytest
import yaml

import harness
from privileges import assert_names_the_mutex
from shipped import VERSION

IMAGE = f"localhost/lockprof:{VERSION}"
# podman would ask for higher limits than some machines allow.
LIMITS = ["--ulimit=nofile=4096", "--ulimit=nproc=4096"]
POD = yaml.safe_load((harness.ROOT / "docs/daemonset.yml").read_text())["spec"]["template"]["spec"]


@pytest.fixture
def podman(tmp_path_factory):
    folder = tmp_path_factory.mktemp("podman")
    command = ["podman", f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs",
               "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=runc"]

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


def test_image_traces_a_service_in_another_container(podman, tmp_path):
    tmp_path.chmod(0o755)
    for library in harness.BUILD / "workloads/sleepy_mutex", "/lib64/ld-linux-x86-64.so.2", \
            "/lib/x86_64-linux-gnu/libc.so.6", "/lib/x86_64-linux-gnu/libm.so.6":
        copy = tmp_path / str(library).replace(str(harness.BUILD), "").lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    container = podman("run", "--detach", "--network=none", *LIMITS, "--user=1000", "--rootfs",
                       tmp_path, "/workloads/sleepy_mutex", "-d", 60).strip()
    mount = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"],
                                    text=True).strip()
    report = json.loads(podman(
        "run", "--network=none", *LIMITS, *granted(), f"--volume={mount}:/sys/fs/cgroup:ro", IMAGE,
        "--json", "-G", container[:12], "-d", 1))
    assert_names_the_mutex(report)
    assert report["container"] == container[:12]
