"""The SVG and HTML files in Chromium. No test may cause a console message or a request."""

import json
import re
import shutil
import subprocess

import pytest
from selenium.webdriver.common.keys import Keys

from browser import chromium
from drawing import (HOSTILE_NAMES, draw, drawn_totals, folded_totals, output, shapes_of)
from harness import workload_command

FOLDED = (b"shop;parse;lex 2000\nshop;parse;parse;lex 1000\nshop;serve;write_[k] 6000\n"
          b"shop;serve 998\nshop;parse;rare 2\n")
NAMES = "#ranking tbody td.name"


@pytest.fixture(scope="module", name="running")
def running_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(name="browser")
def watched_browser(running):
    yield running
    assert running.faults() == []


@pytest.fixture(name="show")
def show_in_browser(browser, tmp_path):
    def show(content, **options):
        path = tmp_path / ("page.svg" if content.startswith(b"<?xml") else "page.html")
        path.write_bytes(content)
        browser.open(path, **options)
    return show


def record(path, command, *options):
    output("record", "-q", "-i", "50ms", "-o", path, *options, "--", *command)
    return path


@pytest.fixture(scope="module", name="chain")
def recorded_chain(tmp_path_factory):
    return record(tmp_path_factory.mktemp("chain") / "chain.lockprof",
                  workload_command("chain", seconds=0.5))


def page_data(page):
    return json.loads(re.search(rb'type="application/json">(.*?)</script>', page, re.S)[1])


def share(browser, name):
    """Of the first graph's width."""
    return (browser.box(browser.with_text(".frame", name))["width"]
            / browser.box(browser.find(".frames"))["width"])


def test_a_click_zooms_and_the_button_goes_back(browser, show):
    show(draw(FOLDED))
    assert share(browser, "serve") == pytest.approx(0.6998, abs=0.002)
    browser.click(browser.with_text(".frame", "serve"))
    assert sorted(browser.texts(".frame")) == ["all", "serve", "shop", "write"]
    assert share(browser, "write") == pytest.approx(6000 / 6998, abs=0.002)
    browser.click(browser.find("button"))
    assert share(browser, "serve") == pytest.approx(0.6998, abs=0.002)


def test_hovering_shows_time_and_share(browser, show):
    show(draw(FOLDED, "--unit", "us"))
    browser.point_at(browser.with_text(".frame", "write"))
    assert browser.text(".tip") == "write6.0 ms \u00b7 60.00% of all \u00b7 kernel"
    assert browser.texts(".legend > span") == ["user code", "kernel"]


@pytest.mark.parametrize("query, result", [
    ("PARSE", "30.0% matched: 3,002"), ("/^(lex|write)$/", "90.0% matched: 9,000"),
    ("/(/", "no match")])
def test_a_search_counts_recursion_once(browser, show, query, result):
    show(draw(FOLDED))
    browser.press("/", query)
    assert browser.text(".matched") == result
    assert bool(browser.texts(".frame.match")) == (result != "no match")


def test_the_keyboard_zooms_into_frames(browser, show):
    show(draw(FOLDED))
    browser.press(Keys.TAB, Keys.TAB, Keys.UP, Keys.UP, Keys.LEFT, Keys.ENTER)
    assert browser.text(".flame-status").startswith("parse: 3,002")
    assert "serve" not in browser.texts(".frame")
    browser.press(Keys.ESCAPE)
    assert "serve" in browser.texts(".frame")


def test_enter_in_the_search_goes_to_a_match_and_zooming_keeps_the_graph_still(browser, show):
    show(draw(FOLDED), width=520)
    root = browser.box(browser.with_text(".frame", "all"))
    browser.press("/", "rare", Keys.ENTER)
    assert share(browser, "rare") == pytest.approx(1, abs=0.01)
    assert browser.box(browser.with_text(".frame", "all")) == root


def test_a_long_qualified_name_keeps_its_end(browser, show):
    show(draw(b"acme::storage::engine::detail::Table::flush 1\nother 9\n"))
    assert any(name.startswith("\u2026") and name.endswith("Table::flush")
               for name in browser.texts(".frame"))


def test_a_tall_graph_opens_at_its_root(browser, show):
    show(draw(b"f;" * 200 + b"f 1\n"), height=600)
    assert 0 < browser.box(browser.with_text(".frame", "all"))["y"] < 600


def test_hostile_names_are_shown_as_they_are(browser, show):
    show(draw("".join(f"{name};x 1\n" for name in HOSTILE_NAMES).encode(), "--title", "<b>&"))
    assert set(browser.texts(".frame")) == {"all", "x", *HOSTILE_NAMES}
    assert browser.text("h1") == browser.driver.title == "<b>&"


@pytest.mark.parametrize("options", [[], ["--holders"], ["-L", "storage_lock"]])
def test_the_graph_has_the_stacks_of_the_folded_format(chain, options):
    drawn = drawn_totals(output("report", chain, "--svg", *options))
    folded = output("report", chain, "--folded", *options).decode()
    assert any("lock:storage_lock" in path for path in drawn)
    for path, time_us in folded_totals(folded).items():
        assert drawn[path] / 1000 == pytest.approx(time_us, rel=0.001, abs=50), path


def test_a_diff_is_blue_where_waiting_went_and_red_where_it_came(chain, tmp_path):
    ledger = record(tmp_path / "ledger.lockprof", workload_command("ledger", seconds=0.3))
    picture = output("diff", chain, ledger, "--svg")
    fills = {title.split()[0]: shape["fill"] for title, shape in shapes_of(picture).items()}
    gone, new = (bytes.fromhex(fills[f"lock:{name}_lock"][1:]) for name in ["session", "ledger"])
    assert gone[2] > gone[0] + 100 and new[0] > new[2] + 100
    changes = json.loads(output("diff", chain, ledger, "--json"))["locks"]
    for before, key in [(True, "before_ns_per_s"), (False, "after_ns_per_s")]:
        assert drawn_totals(picture, before)[()] == pytest.approx(
            sum(change[key] for change in changes), rel=0.001)


def test_a_diff_matches_two_builds_whatever_their_files_are_called(chain, tmp_path):
    original, *args = workload_command("chain", seconds=0.3)
    renamed = record(tmp_path / "r", [shutil.copy(original, tmp_path / "chain-v2"), *args])
    picture = output("diff", chain, renamed, "--svg")
    assert all(drawn_totals(picture, before)[("lock:session_lock",)] for before in (True, False))


@pytest.mark.parametrize("options", [[], ["-i", "0.2"], ["-S", "storage_write"], ["--from", "0.2"]])
def test_the_page_has_the_figures_of_the_json_report(chain, options):
    page = page_data(output("report", chain, "--html", *options))
    whole = options if "-i" not in options else []
    report = json.loads(output("report", chain, "--json", *whole))
    assert sum(page["steps_ns"]) == report["duration_ns"] and len(page["steps_ns"]) > 1
    alone = [lock for lock in report["locks"] if not lock["family"]]
    assert len(page["locks"]) == len(alone) + len(report["families"]) > 0
    for shown, lock in zip([lock for lock in page["locks"] if not lock["family"]], alone):
        assert shown["time_ns"] == sum(shown["trend_ns"]) == lock["wait_total_ns"]
        for graph in ["waiters", "holders"]:
            assert shown[graph]["frames"][0][2] == pytest.approx(lock["wait_total_ns"], abs=1000)


def test_the_page_begins_with_the_diagnosis_and_the_chain(browser, show, chain):
    show(output("report", chain, "--html"))
    report = json.loads(output("report", chain, "--json"))
    worst = report["locks"][0]
    assert browser.text("main > section h2") == report["verdict"]["text"]
    assert browser.text("#cause").endswith(worst["diagnosis"]["text"])
    assert browser.text("#gain") == worst["gain"]["text"]
    assert any(part.startswith("locks ") for part in browser.texts("#thread-time .legend > span"))
    assert "session_lookup < lookup_worker (chain.c:" in browser.text("#waiters li")
    assert "session_save < save_worker (chain.c:" in browser.text("#holders li")
    assert browser.texts("#chains .node .code")[:2] == ["session_lock", "storage_lock"]
    assert "waiting for a lock: storage_lock" in browser.text("#activity li")
    assert browser.texts("#histogram .column span") and browser.texts("#trend .column span")
    browser.click(browser.with_text("#chains .node .code", "storage_lock"))
    assert browser.text("#detail h2") == "#2 storage_lock"


def test_locks_are_sorted_searched_and_selected(browser, show, chain):
    show(output("report", chain, "--html"))
    page = page_data(output("report", chain, "--html"))
    by_wait = [lock["name"] for lock in sorted(page["locks"] + page["idle_waits"],
                                               key=lambda lock: -lock["time_ns"])]
    browser.click(browser.with_text("th button", "Wait"))
    assert browser.texts(NAMES) == by_wait
    browser.click(browser.with_text("th button", "Wait"))
    assert browser.texts(NAMES)[-2:] == by_wait[1::-1]
    browser.press("/", "storage_l")
    assert browser.texts(NAMES)[:2] == ["storage_lock", "session_lock"], "whose holders wait for it"
    assert "session_lookup" in browser.texts("#waiters .frame")
    browser.click(browser.find(NAMES))
    assert "session_lookup" not in browser.texts("#waiters .frame")
    browser.click(browser.with_text("#waiters .frame", "storage_write"))
    assert browser.text("#waiters .flame-status").startswith("storage_write: ")


def test_a_lock_is_selected_by_keyboard(browser, show, chain):
    show(output("report", chain, "--html"))
    browser.press("/", Keys.TAB * (len(browser.texts("#ranking th")) + 1), Keys.DOWN)
    assert browser.text("#detail h2") == "#2 storage_lock"


def test_the_page_follows_the_width_and_the_colour_scheme(browser, show, chain):
    page = output("report", chain, "--html")
    for width, scheme in [(1280, "light"), (400, "dark")]:
        show(page, width=width, scheme=scheme)
        waiters, holders = (browser.box(browser.find(name)) for name in ["#waiters", "#holders"])
        red = int(re.search(r"\d+", browser.style(browser.find(".card"), "backgroundColor"))[0])
        assert (waiters["y"] == holders["y"]) == (width == 1280)
        assert (red > 128) == (scheme == "light")
        assert browser.run("return document.documentElement.scrollWidth") <= width


def test_a_page_with_nothing_in_it_says_so(browser, show, chain):
    show(output("report", chain, "--html", "-L", "absent"))
    assert browser.text("#diagnosis h2") == "Nothing passes the filters"
    show(output("report", chain, "--svg", "-L", "absent"))
    assert browser.text(".flame-status") == "There is nothing to draw."


def test_a_live_deadlock_is_drawn_as_a_cycle(browser, show):
    page = output("--html", "-d", "0.6", "--", *workload_command("deadlock", seconds=60))
    assert len(page_data(page)["steps_ns"]) > 1
    show(page)
    assert browser.text("main > section h2").startswith("Deadlock: 2 threads")
    assert sorted(browser.texts(".alarm .node[role=button] .code")) == [
        "accounts[0].lock", "accounts[1].lock"]
    assert browser.texts(".alarm .edge text") == ["waits for", "held by"] * 2
    assert re.match(r"Held by thread \d+, which waits for accounts", browser.text("#owner"))


def test_a_cycle_of_five_fits_the_page(browser, show):
    show(output("--html", "-d", "0.6", "--", *workload_command("deadlock", "-t", "5", seconds=60)))
    assert len(browser.texts(".alarm .node")) == 10
    assert browser.run("const graph = document.querySelector('.alarm .graph');"
                       "return graph.scrollWidth <= graph.clientWidth")


def test_a_stuck_lock_has_its_threads(browser, show, incidents):
    show(output("--html", "-d", "1", "--", incidents, "read-twice"))
    assert browser.text(".alarm h2").startswith("Stuck: index_lock")
    assert {"in update", "in read_twice < main"} <= set(browser.texts(".alarm .node .small"))


def test_an_inversion_has_both_stacks_of_each_step_and_holds_have_a_table(browser, show, orders):
    show(output("--html", "--holds", "--lock-order", "--", orders, "two"))
    assert browser.text(".inversion h2").startswith("Inversion: 2 locks")
    steps = sorted(step.split(" (")[0] for step in browser.texts(".inversion summary"))
    assert steps == ["then accounts, in audit", "then ledger, in deposit",
                     "took accounts, in deposit", "took ledger, in audit"]
    assert {"accounts", "ledger"} <= set(browser.texts("#holds td.name"))


def test_where_locks_do_not_matter_the_page_says_so_and_gives_the_next_command(browser, show):
    show(output("--html", "--", "sleep", "0.3"))
    assert browser.text("#diagnosis h2").startswith("Locks are not the problem")
    assert browser.text("#next") == "lockprof --offcpu -- sleep 0.3"


def test_the_chart_of_all_locks_and_the_longest_waits_lead_to_a_lock(browser, show, chain):
    show(output("report", chain, "--html"))
    browser.click(browser.with_text(NAMES, "storage_lock"))
    browser.click(browser.find("#overview .column:nth-last-of-type(4)"))
    assert browser.text("#detail h2") == "#1 session_lock"
    browser.point_at(browser.find("#overview .column:nth-last-of-type(4)"))
    begin, end = re.match(r"(\S+) s to (\S+) s: .* most for session_lock",
                          browser.text("#overview .readout")).groups()
    assert float(end) - float(begin) == pytest.approx(0.05, abs=0.02)
    # The waits for both locks end together, so the longest may be for either.
    lock, other, heading, holder = (
        ("session_lock", "storage_lock", "#1 session_lock", "session_save")
        if "session_lock" in browser.texts("#worst td") else
        ("storage_lock", "session_lock", "#2 storage_lock", "storage_compact"))
    browser.click(browser.with_text(NAMES, other))
    browser.click(browser.with_text("#worst td", lock))
    assert browser.text("#detail h2") == heading
    assert any(f"% {holder}" in cell for cell in browser.texts("#worst td"))
    assert browser.run("const box = document.querySelector('#worst .scroller');"
                       "return box.scrollWidth == box.clientWidth"), "the holders are out of sight"


def test_the_tables_search_finds_what_holders_did(browser, show, tmp_path):
    show(output("report", record(tmp_path / "r", workload_command("sleepy_mutex", seconds=0.3)),
                "--html"))
    browser.press("/", "nanosleep")
    assert browser.texts(NAMES)[0] == "journal_lock"


def page_of_many_locks(page, count):
    data = page_data(page)
    data["locks"] = [{**data["locks"][0], "id": 100 + index, "name": f"lock{index}"}
                     for index in range(count)]
    data["worst_waits"] = []
    return re.sub(rb'(?<=type="application/json">).*?(?=</script>)',
                  lambda _: json.dumps(data).encode(), page, count=1, flags=re.S)


def test_every_row_and_column_can_be_reached_and_sorting_goes_to_the_top(browser, show, chain):
    show(page_of_many_locks(output("report", chain, "--html"), 700), width=400)
    scroller = "document.querySelector('#ranking .scroller')"
    for _ in range(4):
        browser.run(f"{scroller}.scrollTop = 1e6")
        browser.settle()
    assert "lock699" in browser.texts(NAMES)
    assert browser.box(browser.with_text("#ranking th", "p99"))["width"] > 0
    browser.run("arguments[0].click()", browser.with_text("th button", "Lock"))
    assert browser.run(f"return {scroller}.scrollTop") == 0


def test_a_page_has_a_bounded_number_of_locks_and_sums_the_rest(browser, show, chain):
    show(output("report", chain, "--html", "-n", "1"))
    report = json.loads(output("report", chain, "--json"))
    (rest_ms,) = re.findall(r"The first 1 of \d+ locks are listed; the rest have ([\d.]+) ms",
                            " ".join(browser.texts(".caveats li")))
    assert float(rest_ms) * 1e6 == pytest.approx(
        sum(lock["wait_total_ns"] for lock in report["locks"][1:]), rel=0.01)


def test_time_off_the_cpu_is_shown_by_reason(browser, show, tmp_path):
    recording = record(tmp_path / "off.lockprof", workload_command("known_sleeps", seconds=0.3),
                       "--offcpu")
    show(output("report", recording, "--svg"))
    browser.point_at(browser.with_text(".frame", "throttle_upload"))
    assert browser.text(".tip").endswith("sleep")
    show(output("report", recording, "--html"))
    assert browser.text("#diagnosis h2").endswith("of the time: sleep")
    assert browser.text("#diagnosis p").endswith("is in sleep_us.")
    browser.click(browser.with_text(NAMES, "idle"))
    assert "workload_join" in browser.texts(".frame") and "sleep_us" not in browser.texts(".frame")


def test_a_hostile_program_stays_text_in_the_page(browser, show, tmp_path):
    original, *args = workload_command("chain", seconds=0.3)
    program, lock, function = tmp_path / "<i>@DATA@<!--", "</script><svg/onload=x>", "<script>&"
    subprocess.run(["objcopy", "--strip-debug", "--remove-section=.note.gnu.build-id",
                    "--redefine-sym", f"session_lock={lock}",
                    "--redefine-sym", f"session_lookup={function}", original, program], check=True)
    show(output("--html", "-v", "--", program, *args))
    assert browser.texts(NAMES)[0] == lock
    assert function in browser.texts("#waiters .frame")
    assert program.name in browser.text("h1")
    assert len(browser.texts("script")) == 2 and not browser.texts("i")
