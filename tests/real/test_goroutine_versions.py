"""The list of goroutines on each version of Go that has another layout, and on etcd."""

import json
import re
import time

import pytest

import test_goroutines
from harness import tracing
from serving import free_port
from test_dumps import outside_gos_runtime, requests, serving, unpacked
from test_versions import BACKPORTED_GO, announced, backported_go, install

VERSIONS = [f"go=1.{minor}" for minor in range(20, 27)]


@pytest.mark.parametrize("kind", ["stripped"])
class TestOtherGo(test_goroutines.GoroutineChecks):
    @pytest.fixture(scope="class", params=[*VERSIONS, BACKPORTED_GO])
    def go(self, request):
        go = (backported_go(request.param) if request.param == BACKPORTED_GO
              else install(request.param, "--no-deps") / "go/bin/go")
        return announced(request, go, go, "version")


def parked_in(dump):
    """The stacks of the goroutines that wait, but for the one that serves the dump."""
    return {outside_gos_runtime(re.findall(r"\t(\S+):(\d+)", goroutine.split("created by")[0]))
            for goroutine in dump.split("\n\n")
            if not re.match(r"goroutine \d+ \[(running|runnable|syscall)", goroutine)
            and "backgroundRead" not in goroutine} - {()}


def test_idle_etcd_against_its_goroutine_dump(tmp_path):
    port, peers = free_port(), f"http://127.0.0.1:{free_port()}"
    url = f"http://127.0.0.1:{port}"
    with serving(port, unpacked("etcd-server", "usr/bin/etcd"), "--data-dir", tmp_path / "data",
                 "--enable-pprof", "--listen-client-urls", url, "--advertise-client-urls", url,
                 "--listen-peer-urls", peers) as server:
        dumps = requests(port, "/debug/pprof/goroutine?debug=2")
        next(dumps)
        time.sleep(2)
        before = parked_in(next(dumps))
        with tracing("--json", "--offcpu", "-n", "0", "-d", "2", "-p", str(server.pid)) as terminal:
            report = json.loads(terminal.finish())
        dumped = before & parked_in(next(dumps))
    # A dump leaves out the compiler's wrappers.
    traced = {outside_gos_runtime((frame["file"], frame["line"]) for frame in row["stack"])
              for row in report["stacks"] if row["comm"] == "[goroutine]"}
    print(f"{len(dumped & traced)} of {len(dumped)} dumped stacks, and {len(traced)} traced")
    assert len(dumped) >= 20 and dumped <= traced
    assert len(traced) <= 1.25 * len(dumped)


def test_idle_etcd_and_prometheus_get_an_all_clear(tmp_path):
    port, peers = free_port(), f"http://127.0.0.1:{free_port()}"
    url = f"http://127.0.0.1:{port}"
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "own", "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}]}))
    for command in (
            [unpacked("etcd-server", "usr/bin/etcd"), "--data-dir", tmp_path / "etcd",
             "--listen-client-urls", url, "--advertise-client-urls", url,
             "--listen-peer-urls", peers],
            [unpacked("prometheus", "usr/bin/prometheus"), f"--web.listen-address=127.0.0.1:{port}",
             f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]):
        with serving(port, *command) as server:
            time.sleep(3)
            with tracing("--json", "-d", "3", "-p", str(server.pid)) as terminal:
                verdict = json.loads(terminal.finish())["verdict"]
        assert verdict["kind"] == "idle", verdict["text"]
