"""Calls that may hang, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def on_own_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Not in a pool, which a few clusters' resolvers or plugins could use up."""
    outcome = Future[T]()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="blocking call", daemon=True).start()
    return await asyncio.wrap_future(outcome)
