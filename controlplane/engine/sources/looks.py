"""One look at one resource's source: what it points to now, and the objects that this gives."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

# That of Python 3.11 holds one lock for all instances, so one look that hangs would stop all.
from django.utils.functional import cached_property

from controlplane.clusters.client import ClusterClient
from controlplane.db import release_connection
from controlplane.documents.redaction import Redactor
from controlplane.engine.reconcile.releases import beginning
from controlplane.engine.sources.references import References
from controlplane.kinds.context import Parent
from controlplane.kinds.embedded import secrets_within, slots_at
from controlplane.kinds.source import LONGEST_RELEASE_NAME, Source, SourceStatus
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.charts import Chart
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.fetching.snapshots import Snapshot
from controlplane.sources.rendering.render import render
from controlplane.sources.rendering.request import Rendered, Request
from controlplane.store.admission import parent_of
from controlplane.store.annotations import ADOPT
from controlplane.store.installation import identity
from controlplane.store.models import Resource
from controlplane.store.origins import Inputs, Origin
from controlplane.store.sealing import secrets_of

LONGEST_SUBJECT = 200


@dataclass(frozen=True)
class Found:
    """What the source points to."""

    commit: str
    chart: Chart | None
    values_from: list[bytes | None]
    variables: dict[str, str] | None

    @property
    def beside_git(self) -> list[Any]:
        values = [value and base64.b64encode(value).decode() for value in self.values_from]
        return [self.chart and [self.chart.name, self.chart.version, self.chart.digest], values, self.variables]


@dataclass(frozen=True)
class Rendering:
    rendered: Rendered
    origin: Origin


def _secret_data_in(rendered: Rendered) -> Iterator[Any]:
    for manifest in (document.content for document in rendered.documents):
        yield from (holder[str(path[-1])] for path, holder in slots_at(manifest, secrets_within(manifest)))


class BaseLook:
    """The resource's spec need not hold its objects. What waits on the network holds no database connection."""

    def __init__(self, resource: Resource) -> None:
        origin = Origin.of(resource)
        assert origin
        self.resource = resource
        # As the look found it, and as it has stored it since.
        self.origin = self.stored = origin
        self.redactor = Redactor()
        self.impersonates = True

    @cached_property
    def parent(self) -> Parent[Any]:
        assert self.resource.provider
        return parent_of(self.resource, self.resource.provider, self.redactor)

    @property
    def also_asks(self) -> tuple[object, ...]:
        """Beside the address that all looks of a poll share."""
        return ()

    def in_context(self, error: SourceError) -> str:
        return str(error)

    def commit_at_fault(self, error: SourceError) -> str | None:
        return None

    def _shown_commit(self, snapshot: Snapshot) -> SourceStatus:
        hide = secrets_of(self.resource, self.redactor).message
        author, subject = (hide(text)[:LONGEST_SUBJECT] for text in (snapshot.author, snapshot.subject))
        release_connection()
        return SourceStatus(revision=snapshot.commit, author=author, subject=subject)


class Look(BaseLook):
    def __init__(self, resource: Resource, fetcher: Fetcher) -> None:
        super().__init__(resource)
        self.source = Source.from_document(resource.spec["source"])
        self._fetcher = fetcher
        self._snapshots: dict[str, Snapshot] = {}
        self._namespace: str = resource.namespace or resource.spec.get("namespace") or "default"
        self._references = References(self._client_if_up, self._namespace)

    @property
    def also_asks(self) -> tuple[object, ...]:
        chart = self.source.chart if self.source.git else None
        return (*([self.resource.cluster_id] if self.reads_cluster else []), *([chart.repository] if chart else []))

    @property
    def reads_cluster(self) -> bool:
        return bool(self.source.substitute_from or (self.source.helm and self.source.helm.values_from))

    @property
    def is_chart(self) -> bool:
        git = self.source.git
        if self.source.chart or git is None:
            return True
        return self._snapshot_at().is_file(f"{git.folder}/Chart.yaml")

    @cached_property
    def found(self) -> Found:
        release_connection()
        git, chart, helm = self.source.git, self.source.chart, self.source.helm
        found = Found(
            self._fetcher.commit(git.url, git.ref) if git else "",
            self._fetcher.chart(chart.repository, chart.name, chart.version) if chart else None,
            [self._references.value(one) for one in (helm and helm.values_from) or []],
            self._references.variables(self.source),
        )
        self.redactor.learn(list(self._references.secrets))
        return found

    @property
    def has_found(self) -> bool:
        return "found" in vars(self)

    def in_context(self, error: SourceError) -> str:
        if not self.has_found or error.may_pass:
            return str(error)
        commit, chart = self.found.commit, self.found.chart
        return f"{f'Version {chart.version}' if chart else f'Commit {commit[:12]}'}: {error}"

    def commit_at_fault(self, error: SourceError) -> str | None:
        return (self.has_found and not error.may_pass and self.found.commit) or None

    @property
    def seen(self) -> str:
        """Equal for two looks if nothing has moved, not even elsewhere in the repository."""
        return identity().digest([self.origin.wanted, self.found.commit, self.found.beside_git])

    def without_rendering(self) -> Origin | None:
        """The origin as it is to be stored, if the objects in force are still the right ones."""
        origin, hold = self.origin.but(obstacle=None), self.origin.hold
        if self._inputs(origin.inputs.reads) == origin.inputs:
            return self._origin_with(origin.inputs)
        if hold is None:
            return None
        held = hold.inputs or self._inputs_at(hold.commit, origin.inputs.reads)
        is_held = held and self._inputs(held.reads) == held
        return origin.but(hold=hold.model_copy(update={"inputs": held})) if is_held else None

    def render(self) -> Rendering:
        git, found, source = self.source.git, self.found, self.parent.spec.source
        release_connection()
        is_chart, is_clusterless = self.is_chart, self.resource.cluster.is_fleet
        is_installed = is_chart and beginning.is_installed(self.resource)
        release_connection()
        request = Request(
            source=source,
            name=self.resource.name,
            namespace=self._namespace,
            fetcher=self._fetcher,
            snapshot=self._snapshot_at() if git else None,
            chart=found.chart,
            cluster=self._client_if_up() if is_chart and not is_clusterless else None,
            is_upgrade=is_installed or is_clusterless or self._is_taking_over(),
            values_from=found.values_from,
            variables=found.variables,
        )
        rendered = self._rendered(request)
        self.redactor.learn([*rendered.secrets, *_secret_data_in(rendered)])
        origin = self._origin_with(self._inputs(sorted(rendered.reads))).but(is_for_edit=not self.origin.is_current)
        origin.places = [one.place for one in rendered.documents] if is_clusterless else None
        return Rendering(replace(rendered, secrets=rendered.secrets | self._references.secrets), origin)

    def _rendered(self, request: Request) -> Rendered:
        return render(request)

    def _snapshot_at(self, commit: str = "") -> Snapshot:
        """By default, of the one that was found. The fetcher would check its access again each time."""
        assert self.source.git
        if (commit := commit or self.found.commit) not in self._snapshots:
            self._snapshots[commit] = self._fetcher.snapshot(self.source.git.url, commit)
        return self._snapshots[commit]

    def _inputs(self, reads: list[str], commit: str = "") -> Inputs:
        """Not how the content was named: another ref or range that leads to the same renders nothing anew."""
        git, settings = self.source.git, self.resource.spec["source"] | {"git": None, "chart": None, "interval": None}
        files = git and [git.path, self._snapshot_at(commit).fingerprint(reads)]
        return Inputs(reads=reads, digest=identity().digest([settings, self._namespace, files, self.found.beside_git]))

    def _inputs_at(self, commit: str, reads: list[str]) -> Inputs | None:
        try:
            return self._inputs(reads, commit)
        except SourceError as error:
            # A force push took it away, which is a change.
            if error.reason == Reason.NOT_FOUND:
                return None
            raise

    def _origin_with(self, inputs: Inputs) -> Origin:
        git, commit, chart = self.source.git, self.found.commit, self.found.chart
        shown = self._shown_commit(self._snapshot_at()) if git else SourceStatus()
        if chart:
            shown.revision, shown.digest = chart.version, chart.digest or None
        fields = {"rendered": self.origin.wanted, "inputs": inputs, "commit": commit, "shown": shown}
        return self.origin.but(**fields, hold=None, obstacle=None)

    def _client_if_up(self) -> ClusterClient:
        """So that nothing waits for a cluster that is known not to answer."""
        if (cluster := self.resource.cluster).is_down:
            raise SourceError(Reason.CLUSTER_FAILED, f"The cluster {cluster} cannot be read: {cluster.health_message}")
        return self._client()

    def _client(self) -> ClusterClient:
        acts_as = self.resource.provider.acts_as if self.resource.provider and self.impersonates else None
        user, cluster = acts_as(self.parent) if acts_as else "", self.resource.cluster
        release_connection()
        return cluster.client().variant(user=user)

    def _is_taking_over(self) -> bool:
        """From Helm or Flux. That is an upgrade, and some charts keep their passwords only in one."""
        name = (self.source.helm and self.source.helm.release_name) or self.resource.name
        may_be = ADOPT in self.resource.annotations and len(name) <= LONGEST_RELEASE_NAME and self.is_chart
        return may_be and self._references.has_helm_release(name, self.resource.namespace)
