"""Approve, retry, skip and undo, for a Fleet. Each answers with the Fleet."""

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from api.actions import Options
from api.base import View
from controlplane.fleets import decisions
from controlplane.store.representation import document


class Approval(Options):
    wave: str = Field(max_length=63)
    generation: int = Field(ge=1, lt=2**63)
    """The one that the wave waits with, or the Fleet's newest."""


class SkipOptions(Options):
    cluster: str = Field(max_length=63)


class UndoOptions(Options):
    generation: int | None = Field(None, ge=1, lt=2**63)
    """The one that you mean to undo. It must be the newest in any cluster."""


class Approve(View):
    bodies = {"post": Approval}

    def post(self, request: Request, **route: str) -> Response:
        """Let one generation into one wave."""
        target, options = self.target(), self.options_body(Approval)
        with self.changes(message=options.message) as batch:
            return Response(document(decisions.approve(batch, target, options.wave, options.generation)))


class Retry(View):
    bodies = {"post": Options}

    def post(self, request: Request, **route: str) -> Response:
        """Go on with a rollout that has halted or was undone."""
        target, options = self.target(), self.options_body(Options)
        with self.changes(message=options.message) as batch:
            return Response(document(decisions.retry(batch, target)))


class Skip(View):
    bodies = {"post": SkipOptions}

    def post(self, request: Request, **route: str) -> Response:
        """Go on without waiting for one cluster, until the Fleet next changes."""
        target, options = self.target(), self.options_body(SkipOptions)
        with self.changes(message=options.message) as batch:
            return Response(document(decisions.skip(batch, target, options.cluster)))


class Undo(View):
    bodies = {"post": UndoOptions}

    def post(self, request: Request, **route: str) -> Response:
        """Take every cluster that has the newest content back to what passed its wave before."""
        target, options = self.target(), self.options_body(UndoOptions)
        with self.changes(message=options.message) as batch:
            return Response(document(decisions.undo(batch, target, options.generation)))
