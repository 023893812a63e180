"""The HTML report in Chromium, on a laptop's screen, from the fixed recordings of scenes.c."""

import subprocess
from xml.etree import ElementTree

import pytest
from selenium.webdriver.common.keys import Keys

from browser import chromium
from drawing import SVG, draw, output
from harness import BUILD, built

WIDTH, HEIGHT = 1366, 768
NAMES = "#ranking tbody td.name"


@pytest.fixture(scope="module", name="scenes")
def written_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    subprocess.run([built(BUILD / "tests/pictures/scenes"), folder], check=True)
    return folder


@pytest.fixture(scope="module", name="running")
def running_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(name="browser")
def watched_browser(running):
    yield running
    assert running.faults() == []


@pytest.fixture(name="show")
def show_in_browser(browser, scenes, tmp_path):
    def show(names, *options, width=WIDTH):
        path = tmp_path / "page.html"
        path.write_bytes(
            output("report", *(scenes / name for name in names.split()), "--html", *options))
        browser.open(path, width, HEIGHT)
    return show


def click_at_time(browser, chart, share):
    """Clicks the column that lies at this share of the chart's width."""
    browser.click(browser.run("""
        const plot = document.querySelector(arguments[0] + ' .plot').getBoundingClientRect();
        return [...document.querySelectorAll(arguments[0] + ' .column')].find((column) =>
            column.getBoundingClientRect().right > plot.left + arguments[1] * plot.width);
        """, chart, share))


def rows(browser, table):
    return browser.run("return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
                       ".map((row) => [...row.cells].map((cell) => cell.textContent))", table)


def in_sight(browser, selector):
    box = browser.box(browser.find(selector))
    return box["height"] > 0 and 0 <= box["top"] and box["bottom"] <= HEIGHT


SPIKE_WAIT = ["225 ms", "commit (shop.c:52)", "100% snapshot (shop.c:52)"]


@pytest.mark.parametrize("chart", ["#overview", "#trend"])
def test_a_click_on_a_spike_shows_the_holder_and_the_waits_of_that_moment(browser, show, chart):
    show("spike")
    assert "refresh" in browser.text("#holders li"), "the whole trace has another main holder"
    click_at_time(browser, chart, 1.05 / 2)
    assert browser.text("#moment h3").startswith("1.00 s to 1.10 s: 400 ms of waiting for wal_lock")
    assert browser.texts("#moment-holders li") == ["100%snapshot (shop.c:52)"]
    assert rows(browser, "#moment") == [["1.000 s", *SPIKE_WAIT]] * 4
    assert in_sight(browser, "#moment") and in_sight(browser, "#overview")


def test_the_steps_around_a_spike_keep_their_own_holders_and_waits(browser, show):
    show("spike", "--worst", "1")
    click_at_time(browser, "#overview", 0.95 / 2)
    assert browser.texts("#moment-holders li") == ["100%refresh (shop.c:52)"]
    assert [row[:2] for row in rows(browser, "#moment")] == [["0.950 s", "2.0 ms"]]
    click_at_time(browser, "#overview", 1.25 / 2)
    assert sorted(browser.texts("#moment-holders li")) == ["50%refresh (shop.c:52)",
                                                           "50%snapshot (shop.c:52)"]
    click_at_time(browser, "#overview", 0.35 / 2)
    browser.click(browser.find("#moment .others button"))
    assert "flush_rows" in browser.text("#moment-holders li")
    browser.click(browser.with_text("#moment button", "Close"))
    assert not in_sight(browser, "#moment")


def test_a_spike_keeps_its_holder_when_steps_are_joined(browser, show):
    show("long_spike")
    click_at_time(browser, "#overview", 20.5 / 30)
    # 20.4 s to 20.8 s: snapshot causes 900 ms, and refresh 100 ms in each of two slices.
    assert browser.texts("#moment-holders li") == ["82%snapshot (shop.c:52)",
                                                   "18%refresh (shop.c:52)"]
    assert rows(browser, "#moment") == [["20.400 s", *SPIKE_WAIT]] * 4


@pytest.mark.parametrize("names, options, share, begin", [
    ("spike", [], 1.05 / 2, "1.000 s"), ("spike", ["--from", "0.5"], 0.55 / 1.5, "1.000 s"),
    ("calm spike", [], 2.05 / 3, "2.000 s")])
def test_the_chart_and_the_longest_waits_have_one_clock(browser, show, names, options, share,
                                                        begin):
    show(names, *options)
    assert browser.text("#worst td") == begin
    assert browser.find("#worst td").get_attribute("title") == "2023-11-14 22:13:21.000 UTC"
    click_at_time(browser, "#overview", share)
    assert browser.text("#moment h3").startswith(begin[:4])
    assert browser.text("#moment td") == begin


def test_a_deadlock_names_its_owners_in_every_part_of_the_page(browser, show):
    show("deadlock")
    assert {row[2]: row[4] for row in rows(browser, "#worst")} == {
        "account_a": "100% credit (shop.c:52)", "account_b": "100% debit (shop.c:52)"}
    assert browser.texts("#activity .legend > span") == ["waiting for a lock 100%"]
    assert browser.texts("#activity li") == [
        "100%waiting for a lock: account_b, in credit (shop.c:52)"]
    assert browser.texts("#holders li") == ["100%credit (shop.c:52)"]


def test_an_owner_that_has_exited_is_blamed_for_the_hang_and_no_earlier_wait(browser, show):
    show("dead_owner")
    owner = "thread 109, which has exited"
    assert [row[4] for row in rows(browser, "#worst")] == [f"100% {owner}", "no long hold was seen"]
    assert browser.texts("#activity .legend > span") == ["not released >99%", "unknown <1%"]
    assert browser.texts("#holders li") == [f">99%{owner}"]
    assert f"[{owner}]" in browser.texts("#holders .frame")
    click_at_time(browser, "#overview", 0.5)
    assert browser.texts("#moment-holders li") == [f"100%{owner}"]
    click_at_time(browser, "#overview", 0.1)
    assert browser.texts("#moment-holders li") == ["100%not known"]


@pytest.mark.parametrize("width", [WIDTH, 1000])
@pytest.mark.parametrize("part, texts", [
    ("#ranking tbody tr:nth-child(2)", ["::rows_mutex"]),
    ("#worst tbody tr:nth-child(5) td:nth-child(3)", ["::rows_mutex"]),
    ("#worst tbody tr:nth-child(5) td:nth-child(4)", ["::insert_row", "(shop.c:52)"]),
    ("#worst tbody tr:nth-child(5) td:nth-child(5)", ["::flush_rows", "(shop.c:52)"]),
    ("#holds tbody tr", ["::rows_mutex", "::flush_rows", "(shop.c:52)"]),
    ("#waiters li", ["::insert_row", "(shop.c:52)"]),
    ("#holders li", ["::flush_rows", "(shop.c:52)"]),
    ("#activity li", ["preempted", "::flush_rows", "(shop.c:52)"])])
def test_a_long_name_keeps_its_end_and_its_source_line(browser, show, width, part, texts):
    show("spike", width=width)
    browser.click(browser.find("#ranking tbody tr:nth-child(2) .name"))
    assert [text for text in texts if not browser.can_read(part, text)] == []
    assert browser.run("return document.documentElement.scrollWidth") <= width


def test_a_long_name_keeps_its_end_in_a_graphs_status_and_in_the_still_picture(browser, show):
    show("spike")
    browser.click(browser.find("#ranking tbody tr:nth-child(2) .name"))
    browser.click(browser.find("#waiters .frame:last-child"))
    assert browser.can_read("#waiters .flame-status", "::insert_row: 30.0 ms")
    still = ElementTree.fromstring(draw(b"acme::storage::engine::Table::flush 1\nother 9\n"))
    assert any(text.text.endswith("::flush") for text in still.iter(f"{SVG}text"))


@pytest.mark.parametrize("query, found", [
    ("preempted", ["rows_mutex"]), ("disk I/O", ["wal_lock"]), (" wal_lock ", ["wal_lock"]),
    ("shop.c:52", ["wal_lock", "rows_mutex"]), ("pid 100", ["wal_lock", "rows_mutex"])])
def test_the_search_finds_what_a_panel_shows(browser, show, query, found):
    show("spike")
    browser.press("/")
    browser.find("#ranking input").send_keys(query)
    assert [name.split("::")[-1] for name in browser.texts(NAMES)] == found


def test_the_search_lists_a_lock_before_those_that_mention_it(browser, show):
    show("deadlock")
    browser.press("/", "account_b")
    assert browser.texts(NAMES) == ["account_b", "account_a"]


def test_a_graphs_search_ignores_spaces_around_a_name(browser, show):
    show("spike")
    browser.find("#holders input").send_keys(" snapshot ")
    assert browser.text("#holders .matched").endswith("matched: 900 ms")


@pytest.mark.parametrize("by_keyboard", [False, True])
def test_the_panel_of_a_chosen_row_is_in_sight_with_the_row(browser, show, by_keyboard):
    show("deadlock")
    row = "#ranking tbody tr:nth-child(2)"
    browser.run("arguments[0].scrollIntoView({block: 'end'})", browser.find(row))
    assert not in_sight(browser, "#holders")
    if by_keyboard:
        browser.run("document.querySelector('#ranking tbody tr').focus()")
        browser.press(Keys.DOWN)
    else:
        browser.run("arguments[0].click()", browser.find(row))
    assert browser.text("#detail h2") == "#2 account_b"
    assert all(in_sight(browser, part) for part in [row, "#detail h2", "#holders"])


@pytest.mark.parametrize("link", [".alarm .node[role=button]", "#worst tbody tr"])
def test_a_jump_shows_the_whole_panel(browser, show, link):
    show("deadlock")
    browser.click(browser.find(link))
    assert in_sight(browser, "#detail")


def test_a_reload_keeps_the_lock_and_the_moment(browser, show):
    show("spike")
    browser.click(browser.find("#ranking tbody tr:nth-child(2) .name"))
    browser.reload()
    assert browser.text("#detail h2").endswith("rows_mutex") and in_sight(browser, "#detail h2")
    click_at_time(browser, "#overview", 1.05 / 2)
    assert browser.driver.current_url.endswith("#lock=1&step=10")
    browser.reload()
    assert "snapshot" in browser.text("#moment-holders li") and in_sight(browser, "#moment")


@pytest.mark.parametrize("address, heading", [
    ("lock=2", "#2 account_b"), ("lock=2&step=99", "#2 account_b"),
    ("lock=77&step=length", "#1 account_a")])
def test_an_edited_address_is_followed_as_far_as_it_makes_sense(browser, show, address, heading):
    show("deadlock")
    browser.click(browser.find(f"#ranking tbody tr:not(:nth-child({heading[1]}))"))
    browser.run("location.hash = arguments[0]", address)
    browser.settle()
    assert browser.text("#detail h2") == heading and not browser.texts("#moment h3")


def test_the_headline_of_time_off_the_cpu_is_the_largest_that_is_not_idle(browser, show):
    show("slow_disk")
    assert browser.text("#diagnosis h2") == "29% of the time: disk I/O"
    assert browser.text("#diagnosis p") == "100% of that is in save_order."


@pytest.mark.parametrize("width", [WIDTH, 400])
def test_a_share_stays_on_one_line(browser, show, width):
    show("spike", width=width)
    # As for a reader who has asked for larger letters.
    browser.run("document.styleSheets[0].insertRule('.activities { font-size: 16px !important }')")
    browser.click(browser.find("#ranking tbody tr:nth-child(2) .name"))
    assert browser.can_read("#holders li", ">99%") and browser.can_read("#activity li", ">99%")


@pytest.mark.parametrize("before, after, verdict", [
    ("spike", "calm", "Better: 365 ms less waiting per second."),
    ("calm", "spike", "Worse: 365 ms more waiting per second."),
    ("calm", "calm", "About the same."),
    ("calm", "other_lock", "Better: 800 ms less waiting per second, but index_lock got worse."),
    ("calm", "dead_owner", "Worse: there is a deadlock now."),
    ("slow_disk", "fast_disk", "Better: 300 ms less time that is not idle, per second.")])
def test_a_diff_says_in_words_whether_it_is_better(browser, scenes, tmp_path, before, after,
                                                   verdict):
    path = tmp_path / "diff.svg"
    path.write_bytes(output("diff", scenes / before, scenes / after, "--svg"))
    browser.open(path, WIDTH, HEIGHT)
    assert browser.text("h1").startswith(verdict.split(":")[0])
    assert browser.text(".poster > p").endswith(verdict)
    assert verdict in output("diff", scenes / before, scenes / after).decode().splitlines()


def test_the_path_to_a_cause_is_drawn_in_order_on_the_first_screen(browser, show):
    show("tiers")
    assert browser.texts("#path strong") == ["shop", "stock", "stock", "<b>ship</b>"]
    assert browser.texts("#path .suspect .code.faint")[0] == "audit (shop.c:52)"
    assert "(pid 900), which has the other end and does not read it" in browser.text("#path h2")
    assert browser.text("#next") == "see that pid 900 keeps reading, or restart it"
    boxes = [browser.box(browser.find(f"#path li:nth-child({n}) details")) for n in range(1, 5)]
    assert all(left["right"] < right["left"] for left, right in zip(boxes, boxes[1:]))
    assert in_sight(browser, "#path")


def test_a_click_on_a_step_shows_its_stack(browser, show):
    show("tiers")
    frames = browser.find("#path li:last-child .frames")
    assert not frames.is_displayed()
    browser.click(browser.find("#path li:last-child summary"))
    assert frames.text.split() == ["nanosleep", "back_off", "main"]
