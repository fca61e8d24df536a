"""What one person may see and do. Every route and page asks here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from controlplane import db
from controlplane.accounts.models import Grant, MappedMembership, Role, Scoped, Token
from controlplane.clusters.models import FLEET, Cluster
from controlplane.documents.values import Object
from controlplane.kinds.registry import installed

_PLACE = ("cluster", "namespace", "kind")


def _confined_kinds() -> list[str]:
    return [provider.parent.name for provider in installed().all() if provider.is_confined]


@dataclass(frozen=True)
class Scope:
    role: str
    cluster: str = ""
    namespace: str = ""
    kind: str = ""
    trusted: bool = False

    @classmethod
    def of(cls, row: Scoped) -> Self:
        return cls(row.role, row.cluster.name if row.cluster else "", row.namespace, row.kind, row.trusted)

    @property
    def is_trusted(self) -> bool:
        """Whether its holder may run pods wherever it holds."""
        return self.trusted or not self.namespace

    def includes(self, other: "Scope") -> bool:
        return (
            Role.values.index(self.role) >= Role.values.index(other.role)
            and all(getattr(self, part) in ("", getattr(other, part)) for part in _PLACE)
            # A kind whose children reach further takes a cluster-wide grant.
            and (not (self.namespace and other.kind) or other.kind in _confined_kinds())
            and (self.is_trusted or not other.trusted)
        )

    def within(self, limit: "Scope") -> "Scope | None":
        places = [{getattr(self, part), getattr(limit, part)} - {""} for part in _PLACE]
        if any(len(names) > 1 for names in places):
            return None
        cluster, namespace, kind = ("".join(names) for names in places)
        role = min(self.role, limit.role, key=Role.values.index)
        return Scope(role, cluster, namespace, kind, self.is_trusted and limit.is_trusted)

    def as_filter(self, cluster_field: str) -> Q:
        named = {cluster_field: self.cluster, "namespace": self.namespace, "kind": self.kind}
        matches = ~Q(pk=None) & Q(**{field: name for field, name in named.items() if name})
        return matches & Q(kind__in=_confined_kinds()) if self.namespace else matches


EVERYWHERE = Scope(Role.ADMIN)


def _grants_of(users: Iterable[User]) -> dict[int, list[Any]]:
    """By user. Each names its `lapsed_group`, if it is held through one."""
    held: dict[int, list[Any]] = {}
    if keys := [user.pk for user in users if not user.is_superuser]:
        membership = MappedMembership.lapsed().filter(user=OuterRef("holder"), group=OuterRef("group"))
        grants = Grant.objects.select_related("cluster").annotate(holder=Coalesce("user", "group__user"))
        for grant in grants.filter(holder__in=keys).annotate(lapsed_group=Subquery(membership.values("group__name"))):
            held.setdefault(grant.holder, []).append(grant)
    return held


@dataclass(frozen=True)
class Access:
    scopes: tuple[Scope, ...]
    is_superuser: bool = False
    # Their grants do not count until the next single sign-on.
    lapsed_groups: frozenset[str] = frozenset()
    # Whose it is, and the scope of the token that narrowed it.
    user_id: int | None = None
    limit: Scope = EVERYWHERE
    # Whether the role plan counts as edit.
    is_planning: bool = False

    @classmethod
    def of(cls, user: User, token: Token | None = None) -> Self:
        return cls._within(user, Scope.of(token) if token else EVERYWHERE, _grants_of([user]))

    @classmethod
    def _within(cls, user: User, limit: Scope, held: Mapping[int, list[Any]]) -> Self:
        scopes, lapsed = [EVERYWHERE], frozenset[str]()
        if not user.is_superuser:
            grants = held.get(user.pk, [])
            scopes = [Scope.of(grant) for grant in grants if grant.lapsed_group is None]
            lapsed = frozenset(grant.lapsed_group for grant in grants if grant.lapsed_group is not None)
        narrowed = (scope.within(limit) for scope in scopes)
        return cls(
            tuple(filter(None, narrowed)), user.is_superuser and limit.includes(EVERYWHERE), lapsed, user.pk, limit
        )

    def for_planning(self) -> Self:
        """Only for a change that is rolled back, and from which secrets are withheld."""
        scopes = (replace(scope, role=Role.EDIT) if scope.role == Role.PLAN else scope for scope in self.scopes)
        return replace(self, scopes=tuple(scopes), is_planning=True)

    def remembered(self) -> Object:
        """For `as_it_is_now`. A token's scope goes on counting once the token has gone."""
        if self.user_id is None:
            return {"scopes": list(map(vars, self.scopes)), "isSuperuser": self.is_superuser}
        return {"user": self.user_id, "limit": vars(self.limit)} | ({"plans": True} if self.is_planning else {})

    @classmethod
    def as_it_is_now(cls, remembered: Object) -> Self:
        return cls.as_they_are_now([remembered])[0]

    @classmethod
    def as_they_are_now(cls, many: Sequence[Object]) -> list[Self]:
        """In two queries at most."""
        users = User.objects.filter(is_active=True).in_bulk({one["user"] for one in many if "user" in one})
        held = _grants_of(users.values())

        def now(remembered: Object) -> Any:
            if "user" not in remembered:
                return cls(tuple(Scope(**scope) for scope in remembered["scopes"]), remembered["isSuperuser"])
            user = users.get(remembered["user"])
            access = cls._within(user, Scope(**remembered["limit"]), held) if user else cls(())
            return access.for_planning() if remembered.get("plans") else access

        return list(map(now, many))

    @property
    def lapse_notice(self) -> str:
        if not self.lapsed_groups:
            return ""
        return (
            f"Your rights through {', '.join(sorted(self.lapsed_groups))} have lapsed. "
            f"To renew them, sign in again by single sign-on at {settings.URL}/admin/."
        )

    def allows(self, wanted: Scope) -> bool:
        return any(scope.includes(wanted) for scope in self.scopes)

    def has_role(self, role: Role) -> bool:
        """Anywhere at all."""
        return any(Role.values.index(scope.role) >= Role.values.index(role) for scope in self.scopes)

    def resources(self) -> Q:
        return self._visible("cluster__name")

    def records(self) -> Q:
        """Revisions, runs and events. Those of clusters, grants and tokens have no group, and are for superusers."""
        return self._visible("cluster") & (Q() if self.is_superuser else ~Q(group=""))

    def clusters(self) -> QuerySet[Cluster]:
        names = {scope.cluster for scope in self.scopes}
        return Cluster.objects.all() if "" in names else Cluster.objects.filter(name__in=names)

    def cluster(self, name: str) -> Cluster | None:
        is_granted = any(scope.cluster in ("", name) for scope in self.scopes) and name != FLEET
        return next(iter(db.fetch(Cluster, "name = %(name)s", {"name": name})), None) if is_granted else None

    def place(self, name: str) -> Cluster | None:
        """A cluster, or the entry for the resources of none. Only a grant that names no cluster holds there."""
        if name != FLEET:
            return self.cluster(name)
        return Cluster.fleet() if any(not scope.cluster for scope in self.scopes) else None

    def _visible(self, cluster_field: str) -> Q:
        if self.allows(Scope(Role.VIEW)):
            return Q()
        return Q(Q(pk__in=[]), *(scope.as_filter(cluster_field) for scope in self.scopes), _connector=Q.OR)


SUPERUSER = Access((EVERYWHERE,), is_superuser=True)
