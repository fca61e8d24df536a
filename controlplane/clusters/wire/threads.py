"""Calls between the event loop and threads. Those that may hang are kept off the loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def promised(function: Callable[..., T], *arguments: Any) -> tuple[Future[T], Callable[[], None]]:
    """A call's outcome, and what another thread runs to bring it about. Once cancelled, the call is not made."""
    outcome = Future[T]()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

    return outcome, run


async def on_own_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Not in a pool, which a few clusters' resolvers or plugins could use up."""
    outcome, run = promised(function, *arguments)
    threading.Thread(target=run, name="blocking call", daemon=True).start()
    return await asyncio.wrap_future(outcome)
