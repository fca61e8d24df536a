"""One look at the sources of a resource's children, as for a Fleet: the commit or chart version that each is to get."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from django.utils.functional import cached_property

from controlplane.clusters.references import ObjectRef
from controlplane.db import release_connection
from controlplane.documents.wording import listing
from controlplane.engine.sources import relevance
from controlplane.engine.sources.looks import BaseLook
from controlplane.kinds.followed import Followed
from controlplane.kinds.source import SourceStatus
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.store import authorisation, delegation, pins
from controlplane.store.errors import Forbidden
from controlplane.store.models import Resource
from controlplane.store.origins import Hold, Inputs, Obstacle, Origin
from controlplane.store.sealing import secrets_of

ASKED_AT_ONCE = 8


@dataclass
class _Child:
    ref: ObjectRef
    followed: Followed | None
    # None unless the resource's authority covers it.
    fetcher: Fetcher | None = None
    error: SourceError | None = None
    # By address: the pin for what it points to now, and how that is shown.
    newest: dict[str, tuple[str, SourceStatus]] = field(default_factory=dict)

    @property
    def addresses(self) -> list[str]:
        return list(self.followed.addresses.values()) if self.followed else []

    def ask(self) -> None:
        if not (self.fetcher and self.followed):
            return
        addresses, found = self.followed.addresses, {}
        try:
            if named := self.followed.chart:
                chart = self.fetcher.chart(named.repository, named.name, named.version)
                pin = f"{chart.version}@{chart.digest}" if named.repository.startswith("oci://") else chart.version
                found[addresses["chart"]] = pin, SourceStatus(revision=chart.version, digest=chart.digest or None)
            if git := self.followed.git:
                commit = self.fetcher.commit(git.url, git.ref)
                found[addresses["git"]] = commit, SourceStatus(revision=commit)
            self.newest = found
        except SourceError as error:
            self.error = error


class PinLook(BaseLook):
    def __init__(self, resource: Resource, fetcher_for: Callable[[str, str], Fetcher]) -> None:
        """The function gives the fetcher for a cluster and a namespace."""
        super().__init__(resource)
        self._fetcher_for = fetcher_for

    @property
    def also_asks(self) -> tuple[object, ...]:
        return "pins", *sorted({address for one in self.origin.follows or () for address in one.addresses.values()})

    @cached_property
    def children(self) -> list[_Child]:
        assert self.resource.provider
        assert self.resource.provider.pins
        author, children = delegation.author_for(self.resource), []
        for ref, source in self.resource.provider.pins(self.parent) or ():
            children.append(child := _Child(ref, Followed.of(source)))
            try:
                authorisation.require_reach(author, [ref])
                child.fetcher = self._fetcher_for(ref.cluster, ref.namespace)
            except Forbidden:
                child.error = SourceError(Reason.NOT_ALLOWED, f"{author.name} needs the role edit there.")
            if child.followed is None:
                child.error = SourceError(Reason.NOT_FOUND, "With this cluster's labels, the source is not valid.")
        return children

    def resolve(self) -> Origin:
        """The origin as it is to be stored. An address that fails keeps its pin, and is named in the obstacle."""
        children, origin = self.children, self.origin
        release_connection()
        with ThreadPoolExecutor(ASKED_AT_ONCE, "read") as pool:
            list(pool.map(_Child.ask, children))
        chosen, held, shown = dict(origin.pins or {}), dict((origin.hold and origin.hold.pins) or {}), None
        for address in dict.fromkeys(address for child in children for address in child.newest):
            askers = [child for child in children if address in child.newest]
            newest = askers[0].newest[address][0]
            if held.get(address) == "":
                held[address] = newest
            try:
                if self._has_moved(address, held.get(address) or chosen.get(address, ""), askers):
                    moved = self._shown(address, askers[0])
                    shown = shown or (moved if newest != chosen.get(address) else None)
                    chosen[address] = newest
                    held.pop(address, None)
            except SourceError as error:
                for child in askers:
                    child.error = error
        origin = origin.but(follows=pins.distinct(child.followed for child in children), obstacle=self._obstacle())
        if not origin.is_current and children and all(child.error for child in children):
            return origin
        return self._with(origin, chosen, held, shown)

    def _has_moved(self, address: str, former: str, askers: list[_Child]) -> bool:
        """In a way that matters to one of them."""
        first, known = askers[0], self.origin.inputs.reads
        assert first.followed
        assert first.fetcher
        followed = {child.ref: child.followed for child in askers if child.followed}
        if not former or (
            not self.origin.is_current and any(pins.key_of(one) not in known for one in followed.values())
        ):
            return True
        newest, git = first.newest[address][0], first.followed.git
        if newest == former or git is None or address != first.followed.addresses["git"]:
            return newest != former
        return relevance.matters(first.fetcher, git.url, former, newest, self.resource.pk, followed)

    def _shown(self, address: str, child: _Child) -> SourceStatus:
        assert child.followed
        assert child.fetcher
        pin, shown = child.newest[address]
        if (git := child.followed.git) and address == child.followed.addresses["git"]:
            return self._shown_commit(child.fetcher.snapshot(git.url, pin))
        return shown

    def _with(self, origin: Origin, chosen: dict[str, str], held: dict[str, str], shown: SourceStatus | None) -> Origin:
        wanted = {address for child in self.children for address in child.addresses}
        held = {address: pin for address, pin in held.items() if address in wanted}
        keys = sorted(set(map(pins.key_of, origin.follows or ())))
        settled = origin.but(rendered=origin.wanted, inputs=Inputs(reads=keys), hold=Hold(pins=held) if held else None)
        # Its own access fails it, where that of others gives the pin.
        answered = {address for child in self.children if not child.error for address in child.addresses}
        failing = {child.ref.cluster: child for child in self.children if child.error and child.fetcher}
        barred = sorted(name for name, child in failing.items() if answered.issuperset(child.addresses))
        is_let_in = any(one.ref.cluster in (origin.barred or ()) and not one.error for one in self.children)
        if not (shown or is_let_in or (not origin.is_current and barred != (origin.barred or []))):
            return settled
        return settled.but(
            pins={address: pin for address, pin in chosen.items() if address in wanted},
            barred=barred or None,
            shown=shown or origin.shown,
            commit=shown.revision if shown and shown.author is not None else origin.commit,
            is_for_edit=not origin.is_current,
        )

    def _obstacle(self) -> Obstacle | None:
        if not (errors := [(child.ref.cluster, child.error) for child in self.children if child.error]):
            return None
        clusters: dict[str, list[str]] = {}
        for cluster, error in errors:
            clusters.setdefault(str(error), []).append(cluster)
        message = " ".join(f"For {listing(names)}: {text}" for text, names in list(clusters.items())[:3])
        return Obstacle(
            reason=errors[0][1].reason.value, message=secrets_of(self.resource, self.redactor).message(message)
        )
