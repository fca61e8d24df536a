"""Follows what a deploy has saved, until all of it is Ready or any of it cannot be."""

import time
from collections.abc import Sequence

from controlplane.client.errors import ClientError, Unanswered
from controlplane.client.server import Server
from controlplane.diffing.plans import name_of
from controlplane.documents.values import Object
from controlplane.documents.wording import printable, without_steps

FIRST_PAUSE_SECONDS = 0.03
LONGEST_PAUSE_SECONDS = 1
ANSWER_SECONDS = 15


def until_ready(server: Server, saved: Sequence[Object], deadline: float) -> None:
    """Those that are Ready are asked about too, since they may fall back or be superseded before the last one is."""
    started, pause, names = time.monotonic(), FIRST_PAUSE_SECONDS, list(map(name_of, saved))
    asked = {"items": [{"uid": one["uid"], "generation": one["generation"]} for one in saved]}
    told: set[str] = set()

    def tell(lines: Sequence[str]) -> None:
        for line in (line for line in lines if line not in told):
            print(f"{time.monotonic() - started:5.0f}s  {printable(line)}", flush=True)
        told.clear()
        told.update(lines)

    tell([f"{name}: {one['result']}, revision {one['revision']}" for name, one in zip(names, saved, strict=True)])
    while True:
        try:
            seconds = min(ANSWER_SECONDS, max(deadline - time.monotonic(), LONGEST_PAUSE_SECONDS))
            found = server.post("/progress", {}, asked, seconds)["items"]
        except Unanswered as error:
            tell(open_lines := [str(error)])
        else:
            phases = {
                f"{name}: {one['phase']}. {without_steps(one['message'])}".rstrip(): one["phase"]
                for name, one in zip(names, found, strict=True)
            }
            if failed := [line for line, phase in phases.items() if phase not in ("Ready", "Progressing")]:
                raise ClientError(*failed)
            tell(list(phases))
            if not (open_lines := [line for line, phase in phases.items() if phase != "Ready"]):
                return
        if (left := deadline - time.monotonic()) <= 0:
            raise ClientError("Timed out. What was saved stays, and goes ahead.", *open_lines)
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, LONGEST_PAUSE_SECONDS)
