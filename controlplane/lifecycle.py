"""What the web server and its long-lived responses must agree on."""

from collections.abc import Callable

MOST_WATCHES = 500


def _always() -> bool:
    return True


# The server replaces it. Watches end once it is false, and their clients resume elsewhere.
is_serving: Callable[[], bool] = _always
