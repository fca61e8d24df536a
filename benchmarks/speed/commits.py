"""What the lock that numbers the change feed costs: edits a second with it, and with a sequence in its place."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg

from benchmarks.lab import Lab
from benchmarks.speed.contenders import Ours
from benchmarks.speed.measures import Figures
from benchmarks.speed.workload import place_of

WRITERS = 8
SECONDS = 1.0
TURNS = 3


def _without_lock(trigger: str) -> str:
    """It serves to measure only: a watch would miss the changes that commit out of order."""
    numbering = re.compile(r"PERFORM pg_advisory_xact_lock.*?FROM store_change;", re.S)
    assert numbering.search(trigger)
    return numbering.sub("next_version := nextval('versions');", trigger)


def _repeat(write: Callable[[int], object]) -> int:
    count, until = 0, time.monotonic() + SECONDS
    while time.monotonic() < until:
        write(time.time_ns())
        count += 1
    return count


def _in_sql(lab: Lab, number: int) -> int:
    """The most that any number of processes could commit."""
    update = "UPDATE store_resource SET status = status WHERE name = %s AND kind = 'Bundle'"
    with psycopg.connect(lab.stack.settings["DATABASE_URL"], autocommit=True) as connection:
        return _repeat(lambda version: connection.execute(update, [place_of(number)[1]]))


def commits() -> Figures:
    def over_rest(number: int) -> int:
        return _repeat(partial(product.edit, number))

    with Lab() as lab, ThreadPoolExecutor(WRITERS) as writers:
        product = Ours(lab)
        lab.stack.supervisor.stop_one("worker")
        product.submit(WRITERS, "sandbox")
        [(trigger,)] = lab.rows("SELECT pg_get_functiondef('store_record_change'::regproc)")
        lab.rows("CREATE SEQUENCE versions")
        ways: dict[str, Callable[[int], int]] = {"REST": over_rest, "SQL": partial(_in_sql, lab)}
        for way, write in [*ways.items()] * TURNS:
            for label, definition in {"with": trigger, "without": _without_lock(trigger)}.items():
                lab.rows(f"{definition}; SELECT setval('versions', max(version)) FROM store_change")
                count = sum(writers.map(write, range(WRITERS)))
                yield f"commits a second by {way}, {label} the feed's lock", count / SECONDS
