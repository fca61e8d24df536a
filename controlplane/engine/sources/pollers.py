"""A worker's threads for polls: one for each address that is due, so that a slow repository holds up no other."""

import re
import threading
from uuid import UUID, uuid4

from controlplane.engine.jobs import run_job
from controlplane.engine.sources import polls
from controlplane.queue import subscriptions

# They mostly wait on the network.
MOST_POLLS = 64
MOST_POLLS_OF_A_HOST = 32
_HOST = re.compile(r"(?:\w+://)?[^/: ]*(?::\d+)?")

# Each poll's token and host.
_running: dict[UUID, str] = {}
_starting = threading.Lock()


def start_due() -> None:
    for address in subscriptions.due_addresses():
        host = _HOST.findall(address)[0]
        with _starting:
            if len(_running) >= MOST_POLLS:
                return
            if list(_running.values()).count(host) >= MOST_POLLS_OF_A_HOST:
                continue
            _running[token := uuid4()] = host
        # A poll that is cut short has stored all or nothing of each render, and its leases lapse.
        threading.Thread(target=run_job, args=[_poll, address, token], name="poll", daemon=True).start()


def _poll(address: str, token: UUID) -> None:
    try:
        has_polled = polls.poll(address, token)
    finally:
        del _running[token]
    if has_polled:
        # A push may have come meanwhile, or an address may have found no room.
        start_due()


def renew_leases() -> None:
    if tokens := list(_running):
        subscriptions.renew(tokens)
