"""Debian's Ruby, whose library is stripped."""

import subprocess

import pytest

import shops
from answers import holder, ranked_functions

SHOP = ["/usr/bin/ruby", shops.PROGRAMS / "shop.rb"]


def has_new_scheduler():
    return subprocess.check_output([SHOP[0], "-e", "print RUBY_VERSION"], text=True) >= "3.3"


def test_mutex_ranks_and_queues_do_not():
    report, truth = shops.trace_scene(*SHOP, "mutex")
    lock = report["locks"][0]
    assert lock["type"] == "ruby_mutex"
    assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)
    # From 3.3, a waiter sleeps on until its holder lets go of the GVL too: here, to sleep.
    release = "rb_thread_wait_for" if has_new_scheduler() else "rb_mutex_unlock"
    assert holder(lock, release) == release
    assert not ranked_functions(report, shops.IDLE_NS)


def test_three_of_four_busy_threads_wait_for_the_gvl():
    report, _ = shops.trace_scene(*SHOP, "gvl")
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("ruby_gvl", "GVL")
    # The scene lasts a second, and the main thread waits its turn too as it starts the others.
    # From 3.3, the waits for a first turn are not recognised: one, two and three slices of 0.1 s.
    first_turns_ns = 0.6e9 if has_new_scheduler() else 0
    assert 2.7e9 < lock["wait_total_ns"] + first_turns_ns < 4e9
