import argparse
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psycopg

from benchmarks.faults.checker import Checker
from benchmarks.faults.injector import WATCHERS, WORKERS, Injector
from benchmarks.faults.rollout_checker import RolloutChecker
from benchmarks.faults.rollouts import Rollouts
from benchmarks.faults.world import MARKER, World
from benchmarks.git_server import GitServer
from benchmarks.lab import Lab, wait_for
from controlplane.clusters.errors import ClusterError
from reconcilers.testing.proxy import Proxy

FAULT_EVERY_SECONDS = 1.5
CHANGE_EVERY_SECONDS = 0.3
GIVE_UP_SECONDS = 150


def _start(lab: Lab, proxy: Proxy) -> None:
    lab.start_product()
    lab.stack.supervisor.start(
        replace(lab.stack.command("worker"), name=WORKERS[1]), replace(lab.stack.command("watch"), name=WATCHERS[1])
    )
    lab.call(
        "PATCH",
        "/clusters/sandbox",
        {"spec": {"server": proxy.endpoint.server, "token": proxy.endpoint.credentials.token}},
    )


def _inject(lab: Lab, faults: dict[str, Callable[[], bool]], count: int, chance: random.Random) -> Counter[str]:
    """Dealt from shuffled decks, so that even a short run has each fault."""
    done: Counter[str] = Counter()
    running: list[threading.Thread] = []
    deck: list[str] = []
    next_at = time.monotonic()

    def run(name: str) -> None:
        if faults[name]():
            done[name] += 1
        elif not done[name]:
            deck.insert(0, name)

    while done.total() < count or running:
        lab.stack.supervisor.restart_dead()
        running = [thread for thread in running if thread.is_alive()]
        if done.total() + len(running) < count and time.monotonic() >= next_at:
            deck.extend([] if deck else chance.sample(list(faults), len(faults)))
            running.append(threading.Thread(target=run, args=[deck.pop()], daemon=True))
            running[-1].start()
            next_at = time.monotonic() + FAULT_EVERY_SECONDS * chance.uniform(0.5, 1.5)
        time.sleep(0.05)
    return done


def _settle(rollouts: Rollouts, checker: Checker) -> list[str]:
    started, problems = time.monotonic(), ["the servers did not come back"]
    slowest: list[str] = []
    while problems and time.monotonic() < started + GIVE_UP_SECONDS:
        time.sleep(0.5)
        rollouts.world.lab.stack.supervisor.restart_dead()
        rollouts.attend()
        with suppress(ClusterError, psycopg.OperationalError):
            problems = checker.unsettled()
            slowest = problems or slowest
    if slowest:
        print(f"Last to settle: {'; '.join(slowest)[:600]}", flush=True)
    return problems


def _round(rollouts: Rollouts, checker: Checker, faults: dict[str, Callable[[], bool]], count: int, seed: int) -> bool:
    """Whether anything was violated."""
    lab, stop = rollouts.world.lab, threading.Event()

    def keep_changing() -> None:
        while not stop.wait(CHANGE_EVERY_SECONDS):
            rollouts.chance.choice([rollouts.change_something, rollouts.world.change_something])()

    (people := threading.Thread(target=keep_changing, daemon=True)).start()
    done = _inject(lab, faults, count, random.Random(seed))
    last_fault = time.monotonic()
    stop.set()
    wait_for(lambda: lab.stack.supervisor.restart_dead() or not people.is_alive())  # type: ignore[func-returns-value]
    violations = _settle(rollouts, checker)
    recovery = time.monotonic() - last_fault
    violations += checker.lasting()

    tally = ", ".join(f"{name} {times}" for name, times in sorted(done.items()))
    print(f"Seed {seed}: {done.total()} faults ({tally})")
    print(f"{checker.coverage()}. Settled {recovery:.1f} s after the last fault.")
    return _report(violations)


def _round_without_fencing(lab: Lab, checker: Checker, freeze: Callable[[], bool], seed: int) -> bool:
    """It does not wait for things to settle, which they may never do."""
    supervisor = lab.stack.supervisor
    unfenced = replace(
        lab.stack.command("worker"),
        command=[sys.executable, "-m", "benchmarks.faults.unfenced", "worker"],
        directory=Path(__file__).parents[2],
    )

    def stop_workers() -> None:
        for name in WORKERS:
            supervisor.stop_one(name)

    stop_workers()
    # On a busy machine, a freeze can miss the moment that makes a result stale.
    for _ in range(3):
        supervisor.start(*(replace(unfenced, name=name) for name in WORKERS))
        _inject(lab, {"freeze": freeze}, 1, random.Random(seed))
        # A worker that froze while it was starting would die of the signal, with its pass unfinished.
        with suppress(TimeoutError):
            wait_for(lambda: list(checker.lasting()), 10, every=1)
        stop_workers()
        if violations := list(checker.lasting()):
            break
    print("Without fencing:")
    return _report(violations)


def _report(violations: list[str]) -> bool:
    print(f"Violations: {len(violations)}")
    for violation in violations:
        print(f"  {violation[:600]}")
    return bool(violations)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.faults", description="Exits with the number of rounds that had a violation."
    )
    parser.add_argument("--seed", type=int, default=1, help="it fixes the draws, though not the timing")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--clusters", type=int, choices=(1, 2), default=2, help="with 1, Fleets have no canary")
    parser.add_argument("--only", metavar="FAULT", help="such as freeze")
    parser.add_argument(
        "--then-unfenced", action="store_true", help="a second round freezes a worker without fencing, and should fail"
    )
    options = parser.parse_args()

    with Lab(clusters=options.clusters) as lab, Proxy(lab.sandbox.endpoint) as proxy, GitServer(password=MARKER) as git:
        world = World(lab, random.Random(options.seed))
        rollouts = Rollouts(world, git, world.chance)
        faults = Injector(world, proxy, git, options.seed).faults()
        if options.only not in (None, *faults):
            parser.error(f"--only takes one of: {', '.join(faults)}")
        _start(lab, proxy)
        world.prepare()
        checker = RolloutChecker(rollouts)
        rollouts.prepare()
        if problems := _settle(rollouts, checker):
            print("Before any fault:")
            return _report(problems)

        chosen = {options.only: faults[options.only]} if options.only else faults
        failed = [_round(rollouts, checker, chosen, options.faults, options.seed)]
        if options.then_unfenced:
            failed.append(_round_without_fencing(lab, checker, faults["freeze"], options.seed))
    return sum(failed)


sys.exit(main())
