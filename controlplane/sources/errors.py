"""Why a source gave no objects."""

from enum import StrEnum

from pydantic import ValidationError


class Reason(StrEnum):
    """Of the condition SourceReady."""

    NOT_ALLOWED = "NotAllowed"
    UNAUTHORIZED = "AuthenticationFailed"
    FETCH_FAILED = "FetchFailed"
    NOT_FOUND = "NotFound"
    RENDER_FAILED = "RenderFailed"
    DECRYPTION_FAILED = "DecryptionFailed"
    LIMIT_EXCEEDED = "LimitExceeded"
    PROGRAM_MISSING = "ProgramMissing"
    CLUSTER_FAILED = "ClusterFailed"


class SourceError(Exception):
    """Its text is for the bundle's readers: short, and with no credential and no path of this machine."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    @property
    def may_pass(self) -> bool:
        """Whether the same input is worth another try."""
        return self.reason not in (Reason.RENDER_FAILED, Reason.DECRYPTION_FAILED, Reason.LIMIT_EXCEEDED)


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"its {first['loc'][0]} {first['msg'].removeprefix('Value error, ')}"
