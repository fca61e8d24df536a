"""Why a receiver did not take a message."""

from collections.abc import Container

# About this message, so another try would only hold up the ones behind it.
ABOUT_THE_MESSAGE = (400, 413, 422)
LONGEST_WAIT_SECONDS = 3600
ONLY_SUPERUSERS = "Only a superuser may name such an address."


class UndeliveredError(Exception):
    """Its text holds nothing of the URL but its origin, and nothing of the answer but its status."""

    def __init__(self, message: str, *, is_final: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.is_final, self.retry_after = is_final, retry_after


def for_status(
    receiver: str, status: int, retry_after: str = "", final: Container[int] = ABOUT_THE_MESSAGE
) -> UndeliveredError:
    seconds = min(int(retry_after[:6]), LONGEST_WAIT_SECONDS) if retry_after.isdecimal() else 0
    advice = " Redirects are not followed." if 300 <= status < 400 else ""
    is_final = status in final and not seconds
    return UndeliveredError(f"{receiver} answered HTTP {status}.{advice}", is_final=is_final, retry_after=seconds)
