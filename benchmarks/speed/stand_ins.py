"""A stand-in for many clusters: one real API server behind many loopback ports, each with an identity of its own."""

import re
from uuid import uuid4

import orjson

from controlplane.clusters.endpoint import Endpoint
from reconcilers.testing.proxy import Answer, Proxy, Seen

_ACROSS_NAMESPACES = re.compile(r"/v1/(?=(configmaps|persistentvolumeclaims|rolebindings|serviceaccounts)\?)")


class StandIn(Proxy):
    """Its watches see one namespace alone, as if the others were in other clusters. It ends with the process."""

    def __init__(self, upstream: Endpoint, namespace: str) -> None:
        super().__init__(upstream)
        identity = orjson.dumps({"metadata": {"name": "kube-system", "uid": str(uuid4())}})

        def identify(request: Seen) -> Answer | None:
            self.requests.clear()
            return (200, {}, identity) if request.path == "/api/v1/namespaces/kube-system" else None

        self.intercept = identify
        self.rewrite = lambda path: _ACROSS_NAMESPACES.sub(f"/v1/namespaces/{namespace}/", path)

    def serve_forever(self, poll_interval: float = 0) -> None:
        """Hundreds that each looked for a shutdown many times a second would fill a core."""
        super().serve_forever(60)
