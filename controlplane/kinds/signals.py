"""How a hook says something other than success. Any other exception means: retry with backoff."""

from asyncio import CancelledError
from dataclasses import dataclass

# What a plug-in's code may raise without ending the thread or the process that called it.
HOOK_ERRORS = (Exception, SystemExit, CancelledError)


@dataclass(frozen=True)
class FieldError:
    """One bad field, as a validator yields it."""

    field: str
    message: str
    reason: str = "FieldValueInvalid"


class Wait(Exception):
    """Nothing is wrong, but this step cannot finish yet. A change, or `seconds`, brings the next pass."""

    def __init__(self, message: str, seconds: float | None = None, reason: str = "Progressing") -> None:
        super().__init__(message)
        self.seconds = seconds
        self.reason = reason


class Stall(Exception):
    """Only a person can mend this. The resource becomes Stalled and is retried slowly."""

    def __init__(self, message: str, reason: str = "InvalidSpec") -> None:
        super().__init__(message)
        self.reason = reason


class ReportedStall(Stall):
    """One for which the kind records an event itself, so that the engine adds none."""
