"""The limit on requests in flight, and how passes share it."""

import threading
import time
from contextlib import ExitStack

import pytest

from controlplane.clusters import concurrency, overlap
from controlplane.clusters.concurrency import EXTRA_PER_CLUSTER, PER_PASS, Limit


def limit_at(round_trip, disconnect=lambda: None):
    limit = Limit(disconnect)
    limit.answered(round_trip)
    return limit


def granted(ask):
    """As a pass does: it asks for one more until it is refused."""
    return next(count for count in range(1, 1000) if not ask(count)) - 1


@pytest.mark.parametrize(
    ("round_trip", "objects", "width"), [(0.001, 10, 1), (0.001, 1000, PER_PASS), (0.04, 2, 2), (0.04, 300, PER_PASS)]
)
def test_only_waiting_that_is_worth_it_overlaps(round_trip, objects, width):
    limit = limit_at(round_trip)
    limit.answered(30)
    assert limit.width_for(objects) == width


def test_a_later_pass_gets_an_even_share_as_the_earlier_ones_requests_end():
    limit = limit_at(0.04)
    with limit.share() as first:
        assert granted(first) == EXTRA_PER_CLUSTER
        with limit.share() as second:
            assert second(0)
            assert not second(1)
            refused = [count for count in range(EXTRA_PER_CLUSTER, 0, -1)[: EXTRA_PER_CLUSTER // 2] if not first(count)]
            assert len(refused) == granted(second) == EXTRA_PER_CLUSTER // 2
        assert granted(first) == EXTRA_PER_CLUSTER


def test_extra_requests_come_back_one_by_one_after_a_429(monkeypatch):
    limit, now = limit_at(0.04), time.monotonic()
    limit.throttled()
    with limit.share() as ask:
        assert granted(ask) == 0
        monkeypatch.setattr(time, "monotonic", lambda: now + 3.5 * concurrency.REGAIN_SECONDS)
        assert granted(ask) == 3


def test_a_process_has_a_limit_too_and_keeps_few_clusters_connected():
    disconnected = []
    limits = [limit_at(0.04, lambda number=number: disconnected.append(number)) for number in range(20)]
    with ExitStack() as shares:
        assert sum(granted(shares.enter_context(one.share())) for one in limits) == concurrency.EXTRA_PER_PROCESS
    for one in limits:
        with one.share() as ask:
            assert ask(1)
    assert disconnected == list(range(20 - concurrency.CONNECTED_CLUSTERS))


def test_jobs_stay_on_their_thread_and_go_on_in_order_whichever_answer_comes_first():
    second_is_answered, steps, awaited = threading.Event(), [], []

    def job(name, exchange):
        answer = overlap.wait_for(exchange, is_read=False)
        steps.append((name, threading.get_ident()))
        return answer

    jobs = [lambda: job("first", lambda: second_is_answered.wait(10)), lambda: job("second", second_is_answered.set)]
    assert overlap.run(jobs, limit_at(0.04), awaited.append) == [True, None]
    assert steps == [("first", threading.get_ident()), ("second", threading.get_ident())]
    assert awaited == [0, 1]


def test_reads_that_lay_behind_a_slow_write_are_made_again_together(monkeypatch):
    monkeypatch.setattr(overlap, "FRESH_SECONDS", 0.1)
    together, sent = threading.Barrier(3, timeout=5), []

    def read():
        together.wait()
        sent.append("read")

    def write():
        time.sleep(0.3)
        sent.append("write")

    jobs = [lambda: overlap.wait_for(write, is_read=False), *[lambda: overlap.wait_for(read, is_read=True)] * 3]
    overlap.run(jobs, limit_at(0.04), lambda position: None)
    assert sent == [*["read"] * 3, "write", *["read"] * 3]
