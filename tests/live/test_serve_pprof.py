"""`watch --serve-pprof`, as Go's own tool and careless clients use it."""

import concurrent.futures
import gzip
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

import harness
import watching
from test_scopes import endless, running

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def watch():
    with running(endless("slow_holder")) as process, \
            watching.watch("--serve-pprof", "-i", "100ms", "-p", process.pid) as watch:
        watch.scrape_until(lambda metrics: metrics.sum("lockprof_wait_seconds_total"))
        watch.target = process
        yield watch


def url_of(watch, path):
    return watch.url.replace("/metrics", f"/debug/pprof/{path}")


def fetch(url):
    try:
        with DIRECT.open(url, timeout=watching.PATIENCE_S) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def read_raw(url, folder):
    """Returns what `go tool pprof -raw` prints, and the sum of its delays in seconds."""
    text = subprocess.check_output(
        ["go", "tool", "pprof", "-raw", "-symbolize=none", url], text=True,
        env={**os.environ, "PPROF_TMPDIR": str(folder), "NO_PROXY": "127.0.0.1"})
    return text, sum(map(int, re.findall(r"^ *\d+ +(\d+): ", text, re.M))) / 1e9


@pytest.mark.parametrize("path", ["mutex", "block"])
def test_profile_since_the_start_has_the_total_of_the_metrics(watch, tmp_path, path):
    time.sleep(0.5)
    before_s = watch.scrape().sum("lockprof_wait_seconds_total")
    text, delay_s = read_raw(url_of(watch, path), tmp_path)
    after_s = watch.scrape_until(lambda metrics: metrics.sum("lockprof_wait_seconds_total")
                                 >= delay_s).sum("lockprof_wait_seconds_total")
    assert before_s <= delay_s <= after_s
    assert "PeriodType: contentions count" in text and "contentions/count delay/nanoseconds" in text
    notes = subprocess.check_output(["readelf", "-n", endless("slow_holder")[0]], text=True)
    assert re.search(r"Build ID: (\w+)", notes)[1] in text
    assert not re.search(r"ffff[0-9a-f]{12}", text)


def test_window_has_the_rate_of_the_metrics_and_mutex_has_the_holders(watch, tmp_path):
    before = watch.scrape()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        (holders, held_s), (waiters, waited_s) = pool.map(
            lambda path: read_raw(url_of(watch, f"{path}?seconds=2"), tmp_path), ["mutex", "block"])
    after = watch.scrape()
    waiting, traced = (after.sum(name) - before.sum(name) for name in (
        "lockprof_wait_seconds_total", "lockprof_traced_seconds_total"))
    for text, delay_s in (holders, held_s), (waiters, waited_s):
        duration_s = float(re.search(r"Duration: ([\d.]+)", text)[1])
        assert duration_s == pytest.approx(2, abs=0.3)
        assert delay_s / duration_s == pytest.approx(waiting / traced, rel=0.05)
    assert "[wake-up delay]" in holders and "[wake-up delay]" not in waiters


def test_twenty_scrapes_at_once_are_all_answered(watch):
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(fetch, [url_of(watch, "block?seconds=1")] * 20))
    assert [status for status, _ in answers] == [200] * 20
    assert all(b"slow_holder" in gzip.decompress(body) for _, body in answers)


def test_bad_seconds_get_a_clear_error(watch):
    for seconds in "99999999999999999999999", "301", "0", "-1", "soon", "1.5", "":
        status, body = fetch(url_of(watch, f"mutex?seconds={seconds}"))
        assert (status, b"from 1 to 300" in body) == (400, True), seconds


def ask_for_long(watch):
    address = urllib.parse.urlsplit(watch.url)
    client = socket.create_connection((address.hostname, address.port), watching.PATIENCE_S)
    client.sendall(b"GET /debug/pprof/block?seconds=300 HTTP/1.1\r\nHost: here\r\n\r\n")
    return client


def test_crowd_is_refused_until_it_hangs_up_and_the_metrics_go_on(watch):
    clients = [ask_for_long(watch) for _ in range(32)]
    watching.eventually(lambda: fetch(url_of(watch, "block"))[0] == 503)
    assert watch.scrape().sum("lockprof_traced_seconds_total") > 0
    for client in clients:
        client.close()
    watching.eventually(lambda: fetch(url_of(watch, "block"))[0] == 200)


def test_watch_ends_at_once_though_a_scrape_waits(watch):
    with ask_for_long(watch):
        time.sleep(0.3)
        assert watch.stop()[0] == 0


def test_profiles_are_not_served_unasked():
    with watching.watch("--", *harness.workload_command("idle_pool", seconds=60)) as watch:
        status, body = fetch(url_of(watch, "mutex"))
    assert (status, b"--serve-pprof" in body) == (404, True)
