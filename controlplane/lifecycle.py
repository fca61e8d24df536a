"""The start and the end of a process that serves."""

import gc
import resource
from collections.abc import Callable

from controlplane.kinds.registry import installed

MOST_WATCHES = 500
# As many as macOS allows.
MOST_OPEN_FILES = 10_240


def _always() -> bool:
    return True


# The server replaces it. Watches end once it is false, and their clients resume elsewhere.
is_serving: Callable[[], bool] = _always


def warm_up() -> None:
    installed()
    # Each cluster takes a socket or more, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < MOST_OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(MOST_OPEN_FILES, hard if hard > 0 else MOST_OPEN_FILES), hard))
    # Our work makes many objects that die young, and the collector would walk all of Django for each few hundred.
    gc.freeze()
    gc.set_threshold(20_000)
