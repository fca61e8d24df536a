"""Issuing and revoking tokens, and kubeconfigs that hold one."""

from datetime import timedelta
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from controlplane.accounts import users
from controlplane.accounts.access import EVERYWHERE, Access, Scope
from controlplane.accounts.models import Token
from controlplane.administration import audit, scopes
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.models import FLEET
from controlplane.documents.values import Object, timestamp
from controlplane.documents.writing import to_yaml
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import BadRequest, Forbidden, Invalid, NotFound
from controlplane.store.models import Operation
from controlplane.store.revisions import Author


class TokenSpec(scopes.ScopeSpec):
    name: str = Field(min_length=1, max_length=100)
    """What it is for."""
    user: str | None = Field(None, max_length=150)
    """The service account that it is for; by default it is your own."""
    days: int = Field(90, ge=1, le=366)
    """How long it lasts."""
    role: Literal["view", "plan", "edit", "admin"] = "admin"
    """The most that it may do. It can never do more than its user."""


def document(token: Token) -> Object:
    spec = {"user": token.user.username, "expiresAt": timestamp(token.expires_at)} | scopes.spec_of(token)
    return {
        "apiVersion": audit.API_VERSION,
        "kind": "Token",
        "metadata": {"id": token.pk, "name": token.name},
        "spec": spec,
        "status": {
            "state": token.state,
            "createdAt": timestamp(token.created_at),
            "lastUsedAt": token.last_used_at and timestamp(token.last_used_at),
        },
    }


def require_full(token: Token | None) -> None:
    if token and not Scope.of(token).includes(EVERYWHERE):
        raise Forbidden("A narrowed token cannot manage tokens.")


def managed_by(author: Author, user: User) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user", "cluster").order_by("pk")
    return tokens if author.access.is_superuser else tokens.filter(user=user)


def _service_account(author: Author, name: str) -> User:
    """Never a person, in whose name the history would then show another's changes."""
    audit.require_superuser(author, "issue a token for another account")
    if account := users.service_accounts().filter(username=name).first():
        return account
    why = "must be a service account: an active user with neither a password nor single sign-on"
    raise Invalid("The request", [FieldError("user", why)])


def issue(author: Author, user: User, spec: TokenSpec, through: Token | None = None) -> tuple[Token, str]:
    """The token and its secret. One that is issued through another does not outlast it."""
    if spec.user and spec.user != user.username:
        user = _service_account(author, spec.user)
    expires_at = timezone.now() + timedelta(days=spec.days)
    token = Token(user=user, name=spec.name, issuer=through, **spec.as_columns(author.access))
    token.expires_at = min(expires_at, through.expires_at) if through else expires_at
    secret = token.new_secret()
    with transaction.atomic():
        token.save()
        audit.record(author, Operation.CREATE, token.pk, document(token))
    return token, secret


def find(author: Author, user: User, key: int, *, lock: bool = False) -> Token:
    tokens = managed_by(author, user).filter(pk=key)
    if token := (tokens.select_for_update(of=["self"]) if lock else tokens).first():
        return token
    raise NotFound(f"There is no token {key} that {author.name} may manage.")


@transaction.atomic
def revoke(author: Author, user: User, key: int) -> Object:
    return _end(author, find(author, user, key, lock=True))


def revoke_all(author: Author, tokens: QuerySet[Token]) -> None:
    """Call it in a transaction."""
    while token := tokens.select_for_update(of=["self"]).first():
        _end(author, token)


def family_of(token: Token, among: QuerySet[Token]) -> list[Token]:
    """It, and those that were issued through it."""
    family = latest = [token]
    while latest := list(among.filter(issuer__in=latest).order_by("pk")):
        family = family + latest
    return family


def _end(author: Author, token: Token) -> Object:
    ended = document(token)
    for one in reversed(family_of(token, Token.objects.select_for_update())):
        audit.record(author, Operation.DELETE, one.pk, document(one))
        one.delete()
    return ended


def issue_kubeconfig(author: Author, user: User, spec: TokenSpec) -> str:
    """With a new token, and a context for each place where it has rights."""
    if not settings.URL.startswith("https://"):
        raise BadRequest("kubectl sends a token only over HTTPS. The operator must set CONTROLPLANE_URL to such a URL.")
    with transaction.atomic():
        token, secret = issue(author, user, spec)
        access = Access.of(token.user, token)
        places = {f"controlplane-{cluster}": cluster.name for cluster in access.clusters()}
        if access.place(FLEET):
            # A cluster that is called fleet keeps its context.
            places["controlplane.fleet" if "controlplane-fleet" in places else "controlplane-fleet"] = FLEET
        if not places:
            raise Forbidden(f"{token.user} has no grant that this token could use, so there is no context to give.")
    config = kubeconfig_for({name: _our_endpoint(place, secret) for name, place in places.items()})
    for entry in config["contexts"]:
        namespaces = {scope.namespace for scope in access.scopes if scope.cluster in ("", places[entry["name"]])}
        if "" not in namespaces:
            entry["context"]["namespace"] = min(namespaces)
    return to_yaml(config)


def _our_endpoint(cluster: str, secret: str) -> Endpoint:
    """How kubectl reaches one cluster's resources through us."""
    authority = Path(settings.CA_FILE).read_text() if settings.CA_FILE else ""
    path = "fleet" if cluster == FLEET else f"clusters/{cluster}"
    return Endpoint(f"{settings.URL}/{path}", authority, credentials=Credentials(secret))
