"""Debian's Prometheus scrapes `watch`, and its promtool checks the metrics and the rules."""

import json
import os
import re
import subprocess
import time
import urllib.parse

import pytest

import debs
import harness
import watching
from serving import free_port

RULES = harness.ROOT / "docs/alerts.yml"
DASHBOARD = harness.ROOT / "docs/dashboard.json"
RUN_S = 3


@pytest.fixture(scope="module")
def programs():
    folder = harness.BUILD / "prometheus"
    # Debian 13's has no promtool.
    debs.extract("prometheus", "usr/bin", folder, "bookworm")
    return folder


def promtool(programs, *args, text=None):
    done = subprocess.run([programs / "promtool", *args], input=text, text=True,
                          capture_output=True, timeout=harness.TIMEOUT_S)
    assert done.returncode == 0, done.stdout + done.stderr


def query(port, expression, at=None):
    fields = urllib.parse.urlencode({"query": expression, "time": at or time.time()})
    try:
        answer = watching.get(f"http://127.0.0.1:{port}/api/v1/query?{fields}")
    except OSError:  # it is still starting
        return []
    return json.loads(answer)["data"]["result"]


def check_dashboard(port, at):
    """The workload has no blocked jobs, so another counter stands in for theirs."""
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for expression in (target["expr"] for target in panel["targets"]):
            filled = expression.replace("$instance", ".*").replace("$__rate_interval", "3s")
            filled = filled.replace("_blocked_", "_family_wait_")
            assert query(port, filled, at), expression


def test_query_gives_the_workloads_lock_with_its_own_rate(programs, tmp_path):
    os.mkfifo(tmp_path / "go")
    script = 'read line < "$0"; "$@"; exec sleep 60'
    command = harness.workload_command("sleepy_mutex", seconds=RUN_S)
    with watching.watch("-i", "40ms", "--", "sh", "-c", script, tmp_path / "go", *command) as watch:
        port = free_port()
        (tmp_path / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "250ms"}, "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "lockprof", "static_configs": [
                {"targets": [urllib.parse.urlsplit(watch.url).netloc]}]}]}))
        with harness.started([programs / "prometheus", f"--config.file={tmp_path}/prometheus.yml",
                              f"--storage.tsdb.path={tmp_path}/data", "--log.level=error",
                              f"--web.listen-address=127.0.0.1:{port}"]):
            watching.eventually(lambda: query(port, "up == 1"))
            (tmp_path / "go").write_text("\n")
            (truth,) = next(filter(None, map(harness.parse_truth, watch.process.stdout)))
            end, wait_s = time.time(), int(truth["wait_ns"]) / 1e9
            (top,) = query(port, "topk(1, rate(lockprof_lock_wait_seconds_total[2500ms]))",
                           at=end - 0.1)
            labels = top["metric"]
            assert [labels[key] for key in ("lock", "type", "layer", "process")] == [
                "journal_lock", "pthread_mutex", "user", "sleepy_mutex"]
            assert float(top["value"][1]) == pytest.approx(wait_s / RUN_S, rel=0.1)
            check_dashboard(port, end)

            metrics = watch.scrape_until(
                lambda metrics: metrics.wait_s("journal_lock") > 0.97 * wait_s)
            assert metrics.wait_s("journal_lock") == pytest.approx(wait_s, rel=0.03)
            assert 0 < metrics.sum("lockprof_lock_contentions_total",
                                   lock="journal_lock") <= int(truth["calls"])


def test_promtool_accepts_the_metrics_with_hostile_names_in_them(programs, tmp_path):
    command = [watching.shifting_locks() + "-hostile", watching.HOSTILE_NAME]
    with watching.watch("-i", "50ms", "--dir", tmp_path, "--", *command) as watch:
        metrics = watch.scrape_until(lambda metrics: metrics.sum(
            "lockprof_lock_wait_seconds_total", lock=watching.HOSTILE_AS_TEXT,
            process=watching.HOSTILE_AS_TEXT))
    promtool(programs, "check", "metrics", text=metrics.text)

    served = set(re.findall(r"lockprof_\w+", metrics.text))
    families = set(re.findall(r"# TYPE (\w+)", metrics.text))
    manual = (harness.ROOT / "docs/live.md").read_text()
    assert set(re.findall(r"lockprof_\w+", RULES.read_text() + DASHBOARD.read_text())) <= served
    assert set(re.findall(r"^\| `(lockprof_\w+)", manual, re.M)) == families


def test_rules_fire_for_what_they_name_and_not_for_the_quiet(programs, tmp_path):
    lengths = "lockprof_wait_duration_seconds"
    # Each alert's series on a host that is in trouble, and on one that is not.
    cases = {
        "LockContended": {'lockprof_lock_wait_seconds_total{%s}': ("0+120x30", "0+6x30")},
        "LockWaitsOverOneSecond": {
            lengths + "_count{%s}": ("0+10x30", "0+10x30"),
            lengths + '_bucket{le="1.073741824",%s}': ("0+9x30", "0+10x30")},
        "Deadlock": {"lockprof_deadlocks{%s}": ("1x30", "0x30")},
        "LockStuck": {"lockprof_longest_stuck_seconds{%s}": ("0+60x30", "2x30")},
        "JobsBlocked": {
            'lockprof_blocked_seconds_total{kind="reply",%s}': ("0+960x30", "0+60x30"),
            'lockprof_blocked_seconds_total{kind="backlog",%s}': ("0x30", "0+960x30")},
        "RequestsUnanswered": {"lockprof_oldest_request_seconds{%s}": ("0+60x30", "0.2x30"),
                               "lockprof_unanswered_requests{%s}": ("20x30", "20x30")},
        "RequestsInBacklog": {"lockprof_backlog_requests{%s}": ("16x30", "0x27 3x2")},
        "LockprofLosesData": {"lockprof_lost_wait_seconds_total{%s}": ("0+30x30", "5x30")},
        "LockprofCannotRecord": {"lockprof_recording_failures_total{%s}": ("0+1x30", "3x30")},
        "LockprofStalled": {"lockprof_traced_seconds_total{%s}": ("9x30", "0+60x30")},
    }
    series = [{"series": name % f'instance="{host}"', "values": values}
              for inputs in cases.values() for name, both in inputs.items()
              for host, values in zip(("bad", "good"), both)]
    check = {"expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
             "eval_time": "29m",
             "exp_samples": [{"labels": f'{{alertname="{alert}",instance="bad"}}', "value": 1}
                             for alert in cases]}
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]}))
    promtool(programs, "check", "rules", RULES)
    promtool(programs, "test", "rules", tmp_path / "test.yml")
