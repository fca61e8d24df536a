"""Why a request was refused, in the form of a Kubernetes Status."""

from collections.abc import Sequence

from controlplane.documents.values import Object
from controlplane.kinds.signals import FieldError

CAUSES_IN_MESSAGE = 20
MOST_CAUSES = 1000


class Refusal(Exception):
    code = 500
    reason = "InternalError"

    def __init__(self, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.details = details or {}

    def as_status(self) -> Object:
        return {
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": self.reason,
            "details": self.details,
            "code": self.code,
        }


class BadRequest(Refusal):
    code, reason = 400, "BadRequest"


class Unauthorized(Refusal):
    code, reason = 401, "Unauthorized"


class Forbidden(Refusal):
    code, reason = 403, "Forbidden"


class NotFound(Refusal):
    code, reason = 404, "NotFound"


class MethodNotAllowed(Refusal):
    code, reason = 405, "MethodNotAllowed"


class Conflict(Refusal):
    code, reason = 409, "Conflict"


class AlreadyExists(Conflict):
    reason = "AlreadyExists"


class Expired(Refusal):
    code, reason = 410, "Expired"


class TooManyRequests(Refusal):
    code, reason = 429, "TooManyRequests"


class TooLarge(Refusal):
    code, reason = 413, "RequestEntityTooLarge"


class UnsupportedMediaType(Refusal):
    code, reason = 415, "UnsupportedMediaType"


class Unavailable(Refusal):
    code, reason = 503, "ServiceUnavailable"


class Invalid(Refusal):
    code, reason = 422, "Invalid"

    def __init__(self, subject: str, causes: Sequence[FieldError], details: Object | None = None) -> None:
        self.causes = causes[:MOST_CAUSES]
        listed = [f"{cause.field}: {cause.message}" for cause in causes[:CAUSES_IN_MESSAGE]]
        if len(causes) > CAUSES_IN_MESSAGE:
            listed.append(f"and {len(causes) - CAUSES_IN_MESSAGE} more")
        super().__init__(
            f"{subject} is invalid: {'; '.join(listed)}",
            (details or {})
            | {"causes": [{"reason": c.reason, "message": c.message, "field": c.field} for c in self.causes]},
        )
