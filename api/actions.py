"""Rollback, restore, pause, resume, reconcile and abandon. Each answers with the resource."""

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.kinds.schema import Model
from controlplane.store.representation import document


class Options(Model):
    message: str = Field("", max_length=2000)
    """Why, for the history."""


class RollbackOptions(Options):
    revision: int = Field(ge=1, lt=2**63)


class RestoreOptions(Options):
    revision: int | None = Field(None, ge=1, lt=2**63)
    """By default the last."""


class PauseOptions(Options):
    reason: str = Field("", max_length=2000)
    until: str | None = None


class Rollback(View):
    def post(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(RollbackOptions)
        with self.changes(message=options.message) as batch:
            return Response(document(batch.rollback(target, options.revision).resource))


class Restore(View):
    def post(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(RestoreOptions)
        with self.changes(message=options.message) as batch:
            return Response(document(batch.restore(target, options.revision).resource), status=201)


class Pause(View):
    def post(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(PauseOptions)
        with self.changes(message=options.message) as batch:
            return Response(document(batch.pause(target, options.reason, options.until).resource))


class Resume(View):
    def post(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(Options)
        with self.changes(message=options.message) as batch:
            return Response(document(batch.resume(target).resource))


class Reconcile(View):
    def post(self, request: Request, **route: str) -> Response:
        target = self.target()
        with self.changes() as batch:
            return Response(document(batch.reconcile(target)))


class Abandon(View):
    def post(self, request: Request, **route: str) -> Response:
        target, options = self.target(), self.options_body(Options)
        with self.changes(message=options.message) as batch:
            return Response(document(batch.abandon(target)))
