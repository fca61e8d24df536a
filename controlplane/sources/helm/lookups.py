"""What a chart sees of the cluster during one render: its version, its APIs, and the objects of `lookup`."""

import base64
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.documents.values import Object
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm import definitions
from controlplane.sources.helm.definitions import Defined

MAX_BYTES = 128 * 1024 * 1024
JSON = "application/json"
# Two requests, where the older form takes one for each API.
AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as={definitions.AGGREGATED}"
_SEGMENT = r"(?!\.\.?(?:/|$))(?:[^/%#\x00-\x20\x7f-\xff]|%(?!2[EFef])[0-9A-Fa-f]{2})+"
# No subresource and no query: nothing that streams, or reaches into a pod.
_PATH = re.compile(
    rf"/(?:api/v1|apis/(?P<api>{_SEGMENT}/{_SEGMENT}))"
    rf"(?:(?:/namespaces/{_SEGMENT})?/(?P<plural>{_SEGMENT})(?:/(?P<name>{_SEGMENT}))?)?",
)


@dataclass(frozen=True)
class Answer:
    code: int
    body: bytes
    content_type: str = JSON

    @classmethod
    def status(cls, code: int, reason: str) -> "Answer":
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason}
        return cls(code, orjson.dumps(status | {"message": reason}))


ABSENT = Answer.status(404, "NotFound")
FAILED = Answer.status(500, "InternalError")


class ClusterView:
    """Each question goes to the cluster once, so that all templates get the same answer."""

    def __init__(self, cluster: ClusterClient, secrets: set[str], withheld: set[str] | None = None) -> None:
        """The values of the Secrets that it hands out are added to `secrets`. With `withheld`, it finds none."""
        self._withheld = withheld
        # It fails the render, whatever helm makes of it.
        self.failure: SourceError | None = None
        # Why an API gave no list of its kinds. That matters only to a chart which looks one of them up.
        self.unserved: dict[str, str] = {}
        self.announced: set[Defined] = set()
        self.seconds_waited = 0.0
        self._transport = cluster.transport
        self._secrets = secrets
        self._answers: dict[str, Answer] = {}
        self._bytes = 0

    @property
    def was_asked(self) -> bool:
        return "/version" in self._answers

    def announce(self, kinds: Iterable[Defined]) -> None:
        """Show these kinds as served and empty, where the cluster lacks their whole group and so can hold none."""
        self.announced = set()
        if kinds := set(kinds):
            discovery = self.get("/apis")
            if self.failure:
                raise self.failure
            served = definitions.groups_in(orjson.loads(discovery.body))
            self.announced = {one for one in kinds if one.group not in served}

    def get(self, path: str) -> Answer:
        match = _PATH.fullmatch(path)
        if not match and path not in ("/version", "/api", "/apis"):
            return ABSENT
        if match and match["plural"] and self._withheld is not None:
            self._withheld.add("lookup")
            nothing = {"apiVersion": match["api"] or "v1", "kind": "List", "items": list[Object]()}
            return ABSENT if match["name"] else Answer(200, orjson.dumps(nothing))
        if match and (kinds := [one for one in self.announced if f"{one.group}/{one.version}" == match["api"]]):
            empty: Object = {"apiVersion": match["api"], "kind": "List", "items": []}
            found = empty if match["plural"] else definitions.resource_list(match["api"], kinds)
            return ABSENT if match["name"] else Answer(200, orjson.dumps(found))
        if path not in self._answers:
            self._answers[path] = FAILED if self.failure else self._ask(path, match)
        answer = self._answers[path]
        if path == "/apis" and self.announced:
            discovery = definitions.with_groups(orjson.loads(answer.body), self.announced)
            return Answer(200, orjson.dumps(discovery), answer.content_type)
        return answer

    def _ask(self, path: str, match: re.Match[str] | None) -> Answer:
        accepted = f"{AGGREGATED},{JSON}" if path in ("/api", "/apis") else JSON
        started = time.monotonic()
        try:
            found = self._transport.accepting(accepted).request("GET", path)
        except ClusterError as error:
            return self._refused(error, match)
        finally:
            self.seconds_waited += time.monotonic() - started
        # helm takes any other JSON for a list of no kinds, and a lookup of an unlisted kind finds nothing.
        if not found.keys() & {"kind", "groupVersion", "gitVersion"}:
            return self._fail(f"the answer to {path} is not that of a Kubernetes API server.")
        body = orjson.dumps(found)
        self._bytes += len(body)
        if self._bytes > MAX_BYTES:
            return self._fail(f"the chart looks up more than the limit of {MAX_BYTES // 2**20} MiB.", is_limit=True)
        self._note_secrets(found)
        return Answer(200, body, AGGREGATED if found.get("kind") == definitions.AGGREGATED else JSON)

    def _refused(self, error: ClusterError, match: re.Match[str] | None) -> Answer:
        if not (match and match["plural"]):
            if match and match["api"] and isinstance(error, ApiError) and error.code in (404, 503):
                why = "; is its CRD installed?" if error.code == 404 else f" just now: {error}"
                self.unserved[match["api"]] = f"lookup failed: the cluster does not serve {match['api']}{why}"
                return Answer.status(error.code, "NotFound" if error.code == 404 else "ServiceUnavailable")
            return self._fail(f"cannot read the cluster's version and APIs: {error}")
        # helm takes any 404 for an absent object, even a gateway's, and the chart then draws a new password.
        if isinstance(error, ApiError) and match["name"] and error.says_absent(unquote(match["name"])):
            return ABSENT
        if isinstance(error, ApiError) and error.is_about_rights:
            verb = "get" if match["name"] else "list"
            return self._fail(f"lookup needs the right to {verb} {match['plural']}: {error}")
        return self._fail(f"lookup of {match['plural']} failed: {error}")

    def _fail(self, message: str, is_limit: bool = False) -> Answer:
        self.failure = self.failure or SourceError(
            Reason.LIMIT_EXCEEDED if is_limit else Reason.CLUSTER_FAILED, message
        )
        return FAILED

    def _note_secrets(self, found: Object) -> None:
        if found.get("apiVersion") != "v1" or found.get("kind") not in ("Secret", "SecretList"):
            return
        for secret in found.get("items") or [found]:
            for value in filter(None, (secret.get("data") or {}).values()):
                # What is not text can only be quoted in base64.
                with suppress(ValueError):
                    value = base64.b64decode(value).decode()
                self._secrets.add(value)
