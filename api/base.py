"""What all views share: parameters, bodies, and the way into the write path."""

from contextlib import AbstractContextManager
from typing import Any, TypeVar

from rest_framework.request import Request
from rest_framework.views import APIView

from api.access import BearerToken, Superuser
from api.protocol import AlwaysJson, JsonRenderer, answer_with_status
from controlplane.clusters.models import Cluster
from controlplane.documents.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from controlplane.documents.reading import read_object
from controlplane.kinds.declarations import Kind
from controlplane.kinds.registry import installed
from controlplane.kinds.schema import Model
from controlplane.store.errors import BadRequest, Invalid, NotFound, TooLarge
from controlplane.store.revisions import Author
from controlplane.store.targets import Target, orphaned_kind
from controlplane.store.validation import parse
from controlplane.store.writes import Changes, changes

ModelT = TypeVar("ModelT", bound=Model)

# Kubernetes clients send these along. Unknown fields are refused whatever `fieldValidation` says.
_IGNORED_PARAMETERS = {"fieldManager", "fieldValidation", "pretty", "timeout", "timeoutSeconds"}


class View(APIView):
    authentication_classes = [BearerToken]
    permission_classes = [Superuser]
    renderer_classes = [JsonRenderer]
    content_negotiation_class = AlwaysJson
    metadata_class = None
    read_parameters: tuple[str, ...] = ()
    write_parameters: tuple[str, ...] = ("dryRun",)

    def get_exception_handler(self) -> Any:
        return answer_with_status

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # A misspelt dryRun or selector that was ignored would do the opposite of what was meant.
        known = self.read_parameters if request.method in ("GET", "HEAD") else self.write_parameters
        if unknown := sorted(request.query_params.keys() - _IGNORED_PARAMETERS - set(known)):
            takes = ", ".join(known) or "none"
            raise BadRequest(f"Unknown query parameter {unknown[0][:60]!r}; this request takes {takes}.")

    def parameter(self, name: str, default: str = "") -> str:
        return self.request.query_params.get(name) or default

    def body(self) -> bytes:
        """Whatever its Content-Type, since curl labels a file as a form."""
        environ = self.request.META
        # Django reads nothing of a chunked body; the server has already decoded it.
        stream = environ["wsgi.input"] if environ.get("wsgi.input_terminated") else self.request._request
        try:
            body: bytes = stream.read(MAX_BODY_BYTES + 1)
        except OSError:
            raise BadRequest("The body broke off.") from None
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(BODY_TOO_LARGE)
        if len(body) < int(environ.get("CONTENT_LENGTH") or 0):
            # Half a YAML file is often valid YAML.
            raise BadRequest("The body is shorter than its Content-Length.")
        return body

    def options_body(self, model: type[ModelT]) -> ModelT:
        options, causes = parse(model, read_object(self.body()))
        if options is None or causes:
            raise Invalid("The request", causes)
        return options

    def changes(self, *, dry_run: bool = False, message: str = "") -> AbstractContextManager[Changes]:
        asked = self.request.query_params.getlist("dryRun")
        if set(asked) - {"All"}:
            raise BadRequest("dryRun must be All.")
        return changes(self.author(), message=message, dry_run=dry_run or bool(asked))

    def author(self) -> Author:
        user = self.request.user
        return Author(user.get_username(), "api", getattr(user, "is_superuser", False))

    def cluster(self) -> Cluster:
        if cluster := Cluster.objects.filter(name=self.kwargs["cluster"]).first():
            return cluster
        raise NotFound(f"No cluster is registered as {self.kwargs['cluster']!r}; GET /clusters lists them.")

    def kind(self) -> Kind[Any, Any]:
        group, version, plural = (self.kwargs[part] for part in ("group", "version", "plural"))
        provider = installed().by_plural(group, plural)
        kind = provider.parent if provider else orphaned_kind(group, plural)
        if kind is None or kind.version != version:
            raise NotFound(f"{plural} in {group}/{version} is not served.")
        if "namespace" in self.kwargs and not kind.namespaced:
            raise NotFound(f"{plural} have no namespace.")
        return kind

    def target(self, name: str | None = None) -> Target:
        kind = self.kind()
        if kind.namespaced and "namespace" not in self.kwargs:
            raise NotFound(f"{kind.plural} live in namespaces: use .../namespaces/NAMESPACE/{kind.plural}.")
        name = self.kwargs["name"] if name is None else name
        return Target(self.cluster(), kind.group, kind.name, self.kwargs.get("namespace", ""), name)
