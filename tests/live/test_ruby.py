"""Debian's Ruby, whose library is stripped."""

import pytest

import shops
from answers import holder, ranked_functions

SHOP = ["/usr/bin/ruby", shops.PROGRAMS / "shop.rb"]


def test_mutex_ranks_and_queues_do_not():
    report, truth = shops.trace_scene(*SHOP, "mutex")
    lock = report["locks"][0]
    assert lock["type"] == "ruby_mutex"
    assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)
    assert holder(lock, "rb_mutex_unlock") == "rb_mutex_unlock"
    assert not ranked_functions(report, shops.IDLE_NS)


def test_three_of_four_busy_threads_wait_for_the_gvl():
    report, _ = shops.trace_scene(*SHOP, "gvl")
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("ruby_gvl", "GVL")
    # The scene lasts a second, and the main thread waits its turn too as it starts the others.
    assert 2.7e9 < lock["wait_total_ns"] < 4e9
