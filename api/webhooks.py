"""Where Git servers announce pushes. The signature stands in for a login."""

import structlog
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import View
from controlplane.queue.subscriptions import look_now
from controlplane.repositories import pushes, signatures
from controlplane.repositories.models import Repository
from controlplane.store.errors import Unauthorized

log = structlog.get_logger("controlplane.api")


class Push(View):
    authentication_classes = []
    write_parameters = ()

    def post(self, request: Request, repository: str) -> Response:
        """Poll the pushed repository's bundles now. It takes the Git server's signature in place of a token."""
        # First, so that a slow sender holds no database connection.
        body = self.body()
        stored = Repository.objects.filter(name=repository).first()
        secret = stored.secrets.webhook_secret if stored else ""
        if not signatures.is_signed(secret, request.headers, body) or stored is None:
            if stored:
                log.info("webhook refused", repository=stored.name, why="bad signature" if secret else "no secret")
            raise Unauthorized("The signature does not match the webhook secret of a repository of this name.")
        if pushes.is_ping(request.headers):
            return Response({"bundles": 0})
        paths = pushes.pushed_paths(body)
        count = look_now(lambda url: stored.covers(url) and pushes.is_among(url, paths)) if paths else 0
        return Response({"bundles": count or look_now(stored.covers)})
