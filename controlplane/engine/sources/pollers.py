"""A worker's threads for polls: one for each address that is due, so that a slow repository holds up no other."""

import threading
from uuid import UUID, uuid4

from controlplane.engine.jobs import run_job
from controlplane.engine.sources import polls
from controlplane.queue import subscriptions

# They mostly wait on the network.
MOST_POLLS = 64

_tokens: set[UUID] = set()
_starting = threading.Lock()


def start_due() -> None:
    for address in subscriptions.due_addresses():
        with _starting:
            if len(_tokens) >= MOST_POLLS:
                return
            _tokens.add(token := uuid4())
        # A poll that is cut short has stored all or nothing of each render, and its leases lapse.
        threading.Thread(target=run_job, args=[_poll, address, token], name="poll", daemon=True).start()


def _poll(address: str, token: UUID) -> None:
    try:
        has_polled = polls.poll(address, token)
    finally:
        _tokens.discard(token)
    if has_polled:
        # A push may have come meanwhile, or an address may have found no room.
        start_due()


def renew_leases() -> None:
    if tokens := list(_tokens):
        subscriptions.renew(tokens)
