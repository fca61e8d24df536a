"""The start and the end of a process that serves."""

import gc
from collections.abc import Callable

from controlplane.kinds.registry import installed

MOST_WATCHES = 500


def _always() -> bool:
    return True


# The server replaces it. Watches end once it is false, and their clients resume elsewhere.
is_serving: Callable[[], bool] = _always


def warm_up() -> None:
    installed()
    # Our work makes many objects that die young, and the collector would walk all of Django for each few hundred.
    gc.freeze()
    gc.set_threshold(20_000)
