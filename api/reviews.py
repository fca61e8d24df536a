"""Who you are and what your grants allow, as `kubectl auth` and k9s ask for it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, TypeVar

from pydantic import ConfigDict
from rest_framework.request import Request
from rest_framework.response import Response

from api import discovery, protobuf
from api.base import ALL_CLUSTERS, View
from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.administration import audit
from controlplane.clusters.models import Cluster
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.fleets.schema import KIND as FLEET_KIND
from controlplane.kinds.declarations import Kind
from controlplane.kinds.schema import Model
from controlplane.store import authorisation
from controlplane.store.errors import BadRequest, Forbidden, NotFound
from controlplane.store.targets import Target
from controlplane.store.validation import parsed

ModelT = TypeVar("ModelT", bound=Model)

_LONGEST_REVIEW = 64 * 1024
_AUTHORIZATION = "authorization.k8s.io/v1"
_OPEN_PATHS = ["/api", "/api/*", "/apis", "/apis/*", "/openapi/*", "/version"]
_ACTIONS = ("rollback", "restore", "pause", "resume", "reconcile", "confirm")
# The least role, by subresource and verb. None is for superusers.
_OF_A_KIND: dict[str, dict[str, Role | None]] = {
    "": {verb: Role.VIEW if verb in ("get", "list", "watch") else Role.EDIT for verb in discovery.VERBS},
    **{part: {"get": Role.VIEW} for part in ("revisions", "runs", "events", "children")},
    **{part: {"create": Role.EDIT} for part in _ACTIONS},
    "plan": {"get": Role.PLAN},
    "abandon": {"create": Role.ADMIN},
    "erase": {"create": None},
}
_OF_A_BUNDLE: dict[str, dict[str, Role | None]] = {"objects": {"get": Role.VIEW, "update": Role.EDIT}}
_OF_A_FLEET: dict[str, dict[str, Role | None]] = {
    part: {"create": Role.EDIT} for part in ("approve", "retry", "skip", "undo")
}
_ATTRIBUTES = {1: "namespace", 2: "verb", 3: "group", 5: "resource", 6: "subresource"}


class _Lenient(Model):
    model_config = ConfigDict(extra="ignore")


class _Attributes(_Lenient):
    namespace: str = ""
    verb: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""


class _Path(_Lenient):
    path: str = ""
    verb: str = ""


class _AccessSpec(_Lenient):
    resource_attributes: _Attributes | None = None
    non_resource_attributes: _Path | None = None


class _RulesSpec(_Lenient):
    namespace: str = ""


@dataclass(frozen=True)
class _Operation:
    group: str
    resource: str
    subresource: str
    verb: str
    # Raises the refusal that a request would meet.
    check: Callable[[], object]

    def is_meant_by(self, asked: _Attributes) -> bool:
        # `kubectl auth can-i '*' '*'` names no group.
        group = "*" if (asked.group, asked.resource) == ("", "*") else asked.group
        pairs = zip(
            (group, asked.resource, asked.subresource, asked.verb),
            (self.group, self.resource, self.subresource, self.verb),
            strict=True,
        )
        return all(wanted in ("*", own) for wanted, own in pairs)


class _Review(View):
    def spec(self, model: type[ModelT], layout: protobuf.Layout) -> ModelT:
        if len(body := self.body()) > _LONGEST_REVIEW:
            raise BadRequest(f"A review has at most {_LONGEST_REVIEW // 1024} KiB.")
        sent = protobuf.read(body, {2: ("spec", layout)}) if body.startswith(protobuf.MAGIC) else read_object(body)
        return parsed(model, sent.get("spec") or {})

    def answer(self, api_version: str, **parts: Object) -> Response:
        return Response({"apiVersion": api_version, "kind": type(self).__name__, "metadata": {}, **parts}, status=201)

    def operations(self, namespace: str) -> Iterator[_Operation]:
        """All that is served here. No namespace means every one."""
        for kind in self._kinds:
            parts = _OF_A_KIND | (_OF_A_BUNDLE if kind.takes_manifests else {})
            for part, roles in (parts | (_OF_A_FLEET if kind.name == FLEET_KIND else {})).items():
                for verb, role in roles.items():
                    if self.kwargs.get("cluster") != ALL_CLUSTERS or verb in ("list", "watch"):
                        yield _Operation(
                            kind.group, kind.plural, part, verb, partial(self._require, role, kind, namespace)
                        )
        for api_version, resources in discovery.BUILT_IN.items():
            group = api_version.rpartition("/")[0]
            for one in resources:
                check = partial(self._require_sight, namespace) if one["namespaced"] else self.clusters
                yield from (_Operation(group, one["name"], "", verb, check) for verb in one["verbs"])

    @cached_property
    def _kinds(self) -> list[Kind[Any, Any]]:
        return [one.parent for providers in discovery.providers_by_version(self).values() for one in providers]

    @cached_property
    def _cluster(self) -> Cluster:
        return self.cluster()

    def _require(self, role: Role | None, kind: Kind[Any, Any], namespace: str) -> None:
        namespace = namespace if kind.namespaced else ""
        if role is None:
            audit.require_superuser(self.author, "do that")
        elif self.kwargs.get("cluster") != ALL_CLUSTERS:
            authorisation.require(self.author, role, Target(self._cluster, kind.group, kind.name, namespace, ""))
        elif not self.author.access.allows(Scope(role, "", namespace, kind.name)):
            raise Forbidden(f"{self.user} needs the role {role} on {kind.name} in every cluster.")

    def _require_sight(self, namespace: str) -> None:
        for kind in self._kinds:
            with suppress(Forbidden):
                return self._require(Role.VIEW, kind, namespace)
        raise Forbidden(f"{self.user} needs the role view there.")


class SelfSubjectAccessReview(_Review):
    def post(self, request: Request, **route: str) -> Response:
        layout = {1: ("resourceAttributes", _ATTRIBUTES), 2: ("nonResourceAttributes", {1: "path", 2: "verb"})}
        spec = self.spec(_AccessSpec, layout)
        try:
            self._check(spec)
            status: Object = {"allowed": True}
        except (Forbidden, NotFound) as refusal:
            status = {"allowed": False, "reason": f"{refusal} {self.author.access.lapse_notice}".strip()}
        return self.answer(_AUTHORIZATION, spec=spec.to_document(), status=status)

    def _check(self, spec: _AccessSpec) -> None:
        asked, path = spec.resource_attributes, spec.non_resource_attributes
        if asked and not path:
            checks = [one.check for one in self.operations(asked.namespace) if one.is_meant_by(asked)]
        elif path and not asked:
            checks = [self.clusters for one in _OPEN_PATHS if path.verb == "get" and fnmatchcase(path.path, one)]
        else:
            raise BadRequest("Give either spec.resourceAttributes or spec.nonResourceAttributes.")
        if not checks:
            raise NotFound("That is not served: this is controlplane's API, and no proxy to the cluster.")
        for check in checks:
            check()


class SelfSubjectRulesReview(_Review):
    def post(self, request: Request, **route: str) -> Response:
        spec = self.spec(_RulesSpec, {1: "namespace"})
        allowed: dict[tuple[str, str], list[str]] = {}
        for one in self.operations(spec.namespace):
            with suppress(Forbidden, NotFound):
                one.check()
                allowed.setdefault((one.group, f"{one.resource}/{one.subresource}".rstrip("/")), []).append(one.verb)
        status = {
            "resourceRules": [
                {"apiGroups": [group], "resources": [name], "verbs": verbs} for (group, name), verbs in allowed.items()
            ],
            "nonResourceRules": [{"nonResourceURLs": _OPEN_PATHS, "verbs": ["get"]}] if allowed else [],
            "incomplete": False,
        }
        return self.answer(_AUTHORIZATION, spec=spec.to_document(), status=status)


class SelfSubjectReview(_Review):
    def post(self, request: Request, **route: str) -> Response:
        groups = {group.name for group in self.user.groups.all()} - self.author.access.lapsed_groups
        extra = {"controlplane.internal/token": [self.token.name]}
        user = {"username": self.user.username, "groups": sorted(groups), "extra": extra}
        return self.answer("authentication.k8s.io/v1", status={"userInfo": user})
