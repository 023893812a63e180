"""Other versions of Python, Java and Go than the host's: from conda-forge, which needs micromamba,
and from Debian's backports."""

import subprocess

import pytest

import debs
import shops
import test_go
import test_java
import test_python
from conda import PREFIXES, install
from test_java import classes  # noqa: F401

PYTHONS = ["python=3.9", "python=3.10", "python=3.12", "python=3.13", "python=3.14", "python=3.15",
           "python-freethreading=3.13", "python-freethreading=3.14"]
JDKS = ["openjdk=11", "openjdk=21", "openjdk=25"]
CONDA_GO = "go=1.26"
BACKPORTED_GO = "go-1.27"


def backported_go(name):
    package = name.replace("go", "golang")
    debs.extract(f"{package}-go {package}-src", "usr", PREFIXES / name, "trixie-backports")
    return PREFIXES / name / "lib" / name / "bin/go"


def announced(request, path, *command):
    """Prints the version that the command gives, whatever pytest captures."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          check=True)
    with request.config.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
        print("\nrunning", done.stdout.splitlines()[0])
    return path


def python_of(request, package):
    python = install(package) / "bin/python"
    return announced(request, python, python, "-VV")


def jdk_of(request, package):
    jdk = install(package, "--no-deps") / "lib/jvm"
    return announced(request, jdk, jdk / "bin/java", "-version")


class TestPython(test_python.PythonChecks):
    @pytest.fixture(scope="class", params=PYTHONS)
    def python(self, request):
        return python_of(request, request.param)


class TestJava(test_java.JavaChecks):
    @pytest.fixture(scope="class", params=JDKS)
    def jdk(self, request):
        return jdk_of(request, request.param)


class TestGo(test_go.GoChecks):
    @pytest.fixture(scope="class", params=[CONDA_GO, BACKPORTED_GO])
    def go(self, request):
        go = (install(CONDA_GO, "--no-deps") / "go/bin/go" if request.param == CONDA_GO
              else backported_go(request.param))
        return announced(request, go, go, "version")

    def test_program_outlives_a_hundred_lockprofs_that_are_killed(self, go):
        test_go.check_survival(test_go.build(go, "stripped"), attachments=100)


def test_newest_python_is_read_or_has_one_warning(request):
    report, truth = shops.trace_scene(python_of(request, "python"), test_python.SHOP, "lock")
    warnings = [text for text in report["warnings"] if "cannot read" in text]
    if warnings:
        assert len(warnings) == 1 and not any(test_python.python_frames(row["stack"])
                                              for row in report["locks"][0]["waiters"])
    else:
        shops.check_first_lock(report, truth, "python_lock", "look_up", "rebuild")


def test_list_has_a_lock_of_its_own_without_the_gil(request):
    report, _ = shops.trace_scene(python_of(request, PYTHONS[-1]), test_python.SHOP, "list")
    locks = [lock for lock in report["locks"] if lock["name"] == report["locks"][0]["name"]]
    assert (locks[0]["type"], locks[0]["name"]) == ("python_lock", "lock in look_up")
    assert shops.share([row for lock in locks for row in lock["holders"]], "blame_ns",
                       "rebuild") >= shops.LEAST_SHARE


@pytest.mark.parametrize("scene, lock_type, class_name", [
    ("synchronized-moving", "jvm_monitor", "Shop$Table"),
    ("reentrant-moving", "jvm_lock", "ReentrantLock")])
@pytest.mark.parametrize("package, option", [
    ("openjdk=21", "-XX:+UseZGC"), ("openjdk=25", "-XX:+UseZGC"), ("openjdk=25", "-XX:+UseG1GC"),
    ("openjdk=25", "-XX:+UseShenandoahGC"), ("openjdk=25", "-XX:+UseCompactObjectHeaders"),
    ("openjdk=25", "-XX:-UseCompressedOops")])
def test_lock_is_one_row_or_one_family_whichever_collector_moves_it(
        request, classes, package, option, scene, lock_type, class_name):  # noqa: F811
    java = jdk_of(request, package) / "bin/java"
    report, truth = shops.trace_scene(java, option, "-cp", classes, "Shop", scene)
    lock = test_java.check_lock(report, truth, lock_type, class_name)
    whole = next((family for family in report["families"] if family["id"] == lock["family"]), lock)
    assert whole["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)
