"""What all views share: parameters, bodies, and the way into the write path."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from django.contrib.auth.models import User
from django.utils.functional import cached_property
from rest_framework.request import Request
from rest_framework.views import APIView

from api.access import BearerToken, explain_lapse
from api.protocol import AlwaysJson, JsonRenderer, answer_with_status
from controlplane.accounts.access import Access
from controlplane.accounts.models import Role, Token
from controlplane.clusters.models import FLEET, Cluster
from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.documents.reading import read_object
from controlplane.kinds.declarations import Kind
from controlplane.kinds.registry import installed
from controlplane.kinds.schema import Model
from controlplane.middleware import body_too_large
from controlplane.store import authorisation
from controlplane.store.errors import BadRequest, Forbidden, NotFound
from controlplane.store.revisions import Author
from controlplane.store.targets import Target, orphaned_kind
from controlplane.store.validation import parsed
from controlplane.store.writes import Changes, changes

ModelT = TypeVar("ModelT", bound=Model)

ALL_CLUSTERS = "-"
# Kubernetes clients send these along. Unknown fields are refused whatever `fieldValidation` says.
_IGNORED_PARAMETERS = {"fieldManager", "fieldValidation", "force", "hash", "pretty", "timeout", "timeoutSeconds"}


class View(APIView):
    """A method's docstring, the parameters and `bodies` also make its entry in the OpenAPI document."""

    authentication_classes = [BearerToken]
    # Grants decide, once it is known what a request is about.
    permission_classes = []
    renderer_classes = [JsonRenderer]
    content_negotiation_class = AlwaysJson
    metadata_class = None
    read_parameters: tuple[str, ...] = ()
    write_parameters: tuple[str, ...] = ("dryRun",)
    # By method: a model, or "resource", "patch" or "manifests".
    bodies: Mapping[str, type[Model] | str] = {}

    @classmethod
    def summary_of(cls, method: str) -> str:
        return getattr(cls, method).__doc__ or ""

    def get_exception_handler(self) -> Any:
        return answer_with_status

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # A misspelt dryRun or selector that was ignored would do the opposite of what was meant.
        known = self.read_parameters if request.method in ("GET", "HEAD") else self.write_parameters
        if unknown := sorted(request.query_params.keys() - _IGNORED_PARAMETERS - set(known)):
            takes = ", ".join(known) or "none"
            raise BadRequest(f"Unknown query parameter {unknown[0][:60]!r}; this request takes {takes}.")

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if "author" in vars(self):
            explain_lapse(response, self.author.access)
        return super().finalize_response(request, response, *args, **kwargs)

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    @property
    def token(self) -> Token:
        return cast(Token, self.request.auth)

    @cached_property
    def author(self) -> Author:
        channel = "kubectl" if self.request.headers.get("User-Agent", "").startswith("kubectl") else "api"
        return Author(self.user.username, channel, Access.of(self.user, self.token), token=self.token.name)

    def parameter(self, name: str, default: str = "") -> str:
        return self.request.query_params.get(name) or default

    def flag(self, name: str) -> bool:
        return self.parameter(name).lower() not in ("", "0", "false")

    def number(self, name: str) -> int:
        text = self.parameter(name, "0")
        if not (text.isascii() and text.isdecimal() and len(text) < 19):
            raise BadRequest(f"{name} must be a whole number.")
        return int(text)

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
            raise body_too_large(self.request._request)
        if len(body) < int(environ.get("CONTENT_LENGTH") or 0):
            # Half a YAML file is often valid YAML.
            raise BadRequest("The body is shorter than its Content-Length.")
        return body

    def options_body(self, model: type[ModelT]) -> ModelT:
        return parsed(model, read_object(self.body()))

    @property
    def is_dry_run(self) -> bool:
        asked = self.request.query_params.getlist("dryRun")
        if set(asked) - {"All"}:
            raise BadRequest("dryRun must be All.")
        return bool(asked)

    def changes(self, *, dry_run: bool = False, message: str = "") -> AbstractContextManager[Changes]:
        return changes(self.author, message=message, dry_run=self.is_dry_run or dry_run)

    def cluster(self) -> Cluster:
        """One on which the user has no grant is no more there than one that does not exist."""
        if "cluster" not in self.kwargs:
            if fleet := self.author.access.place(FLEET):
                return fleet
            raise Forbidden(
                f"For /fleet, {self.user} needs a grant that names no cluster, such as one on the kind Fleet."
            )
        if cluster := self.author.access.cluster(self.kwargs["cluster"]):
            return cluster
        raise NotFound(
            f"There is no cluster {self.kwargs['cluster']!r} that {self.user} has a grant on; GET /clusters lists them."
        )

    def clusters(self) -> list[str] | None:
        """The route's cluster by name, or None for all."""
        return None if self.kwargs.get("cluster") == ALL_CLUSTERS else [self.cluster().name]

    def kind(self) -> Kind[Any, Any]:
        group, version, plural = (self.kwargs[part] for part in ("group", "version", "plural"))
        provider = installed().by_plural(group, plural)
        kind = provider.parent if provider else orphaned_kind(group, plural)
        if kind is None or kind.version != version:
            raise NotFound(f"{plural} in {group}/{version} is not served.")
        if kind.clusterless == ("cluster" in self.kwargs):
            raise NotFound(f"{plural} live under {'/fleet' if kind.clusterless else '/clusters/NAME'}.")
        if "namespace" in self.kwargs and not kind.namespaced:
            raise NotFound(f"{plural} have no namespace.")
        return kind

    def target(self, name: str | None = None) -> Target:
        """One that the user may view. The write path checks for more."""
        kind = self.kind()
        if kind.namespaced and "namespace" not in self.kwargs:
            raise NotFound(f"{kind.plural} live in namespaces: use .../namespaces/NAMESPACE/{kind.plural}.")
        name = self.kwargs["name"] if name is None else name
        target = Target(self.cluster(), kind.group, kind.name, self.kwargs.get("namespace", ""), name)
        authorisation.require(self.author, Role.VIEW, target)
        return target
