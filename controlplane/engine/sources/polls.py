"""One poll: every resource with one address is looked at, through one fetch, and those that changed are rendered."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

import orjson

from controlplane import db
from controlplane.clusters.models import Cluster
from controlplane.documents.values import Object, canonical
from controlplane.documents.wording import listing
from controlplane.engine.jobs import run_job
from controlplane.engine.reconcile import dependencies
from controlplane.engine.sources import saving
from controlplane.engine.sources.batches import Batches
from controlplane.engine.sources.looks import BaseLook, Look, Rendering
from controlplane.engine.sources.pins import PinLook
from controlplane.engine.sources.saving import LookT
from controlplane.engine.sources.starting import AnyLook, fetchers_among, look_at
from controlplane.queue import subscriptions
from controlplane.queue.subscriptions import Claim
from controlplane.repositories.models import Repository
from controlplane.sources.programs import locating
from controlplane.store.models import Resource
from controlplane.store.origins import AWAITING, Obstacle, Origin

READS_AT_ONCE = 8
FIRST_RETRY_SECONDS = 2
# A commit costs each bundle that it leaves alone a pass, and those that it changes are not to queue behind these.
HEAD_START_SECONDS = 0.5
# The same input would fail again, unless the template looked at something in the cluster.
POLLS_BETWEEN_RETRIES = 10
_NOT_NEEDED = ("spec", "memory", "last_pass")
T = TypeVar("T")


@dataclass(frozen=True)
class _Finding:
    """Of a look that stores no objects."""

    look: BaseLook
    claim: Claim
    origin: Origin
    ending: Object
    size = 0


@dataclass(frozen=True)
class _Unsaved:
    look: Look
    claim: Claim
    rendering: Rendering
    # Of its objects, in bytes.
    size: int


def poll(address: str, token: UUID) -> bool:
    """False if another poll had them. The caller keeps the leases under this token alive."""
    looks = _load(subscriptions.claim(address, token))
    with ExitStack() as pools:
        # Threads for each cluster and each further repository, so that one that hangs keeps no other's waiting.
        renders = {
            cluster: pools.enter_context(Batches(_store)) for cluster in {look.resource.cluster_id for look, _ in looks}
        }
        reads = {
            others: pools.enter_context(ThreadPoolExecutor(READS_AT_ONCE, "read"))
            for others in {look.also_asks for look, _ in looks}
            if others
        }

        def examine(some: Sequence[tuple[AnyLook, Claim]]) -> None:
            findings, jobs = list[_Finding](), list[Future[Any]]()
            for look, claim in some:
                if isinstance(look, PinLook):
                    findings += filter(None, [_guarded(_pin, look, claim)])
                elif finding := _guarded(_examine, look, claim):
                    findings.append(finding)
                else:
                    jobs.append(renders[look.resource.cluster_id].submit(partial(_guarded, _render, look, claim)))
            if findings and jobs:
                db.release_connection()
                wait(jobs, HEAD_START_SECONDS)
            _finish(findings)

        for pair in looks:
            if others := pair[0].also_asks:
                reads[others].submit(run_job, examine, [pair])
        examine([pair for pair in looks if not pair[0].also_asks])
        db.release_connection()
    return bool(looks)


def _load(claims: Sequence[Claim]) -> list[tuple[AnyLook, Claim]]:
    """Without their objects, so that an idle poll costs the same for any size."""
    if not claims:
        return []
    chosen, by_resource = {"ids": [claim.resource for claim in claims]}, {claim.resource: claim for claim in claims}
    with db.snapshot():
        resources = db.fetch(Resource, "uid = ANY(%(ids)s) AND origin IS NOT NULL", chosen, _NOT_NEEDED)
        specs = dict(
            db.query("SELECT uid, packed_spec - 'objects' FROM store_resource WHERE uid = ANY(%(ids)s)", chosen)
        )
        clusters = Cluster.with_fleet.in_bulk({resource.cluster_id for resource in resources})
        repositories = list(Repository.objects.all())
    fetcher_for, looks = fetchers_among(repositories), []

    for resource in (resource for resource in resources if resource.provider):
        resource.cluster, resource.spec = clusters[resource.cluster_id], orjson.loads(specs[resource.pk])
        look = look_at(resource, fetcher_for)
        looks.append((look, by_resource.pop(resource.pk)))
    if by_resource:
        subscriptions.finish([claim.ending("") for claim in by_resource.values()])
    return looks


def _examine(look: Look, claim: Claim) -> _Finding | None:
    """None if it has to be rendered."""
    if look.reads_cluster and (waiting := _waiting(look, claim)):
        return waiting
    if look.seen == claim.seen and not (claim.failures and claim.failures % POLLS_BETWEEN_RETRIES == 0):
        return _Finding(look, claim, look.origin, claim.ending(claim.seen, claim.failures and claim.failures + 1))
    if origin := look.without_rendering():
        return _Finding(look, claim, origin, claim.ending(look.seen))
    return _waiting(look, claim) if look.is_chart else None


def _pin(look: PinLook, claim: Claim) -> _Finding | None:
    """None if it has stored other pins."""
    origin = look.resolve()
    ending = _retry(claim) if origin.obstacle else claim.ending("")
    if origin.pinning == look.origin.pinning:
        return _Finding(look, claim, origin, ending)
    subscriptions.finish([ending if saving.save_pins(look, origin) else claim.ending("", again_in=0)])
    return None


def _retry(claim: Claim) -> Object:
    return claim.ending("", claim.failures + 1, FIRST_RETRY_SECONDS * 2 ** min(claim.failures, 20))


def _awaited(origin: Origin, needed: dependencies.Needed) -> list[str]:
    """Its rights. The first render also waits for `dependsOn`, since a chart asks which APIs there are."""
    unready = (need for need, other in needed if not (other and other.is_ready))
    return [str(need) for need in unready if need.provided or not origin.rendered]


def resume_if_provided(resource: Resource, needed: dependencies.Needed) -> None:
    """For a pass, which is what hears of a dependency's change."""
    origin = Origin.of(resource)
    if origin and origin.obstacle and origin.obstacle.reason == AWAITING and not _awaited(origin, needed):
        subscriptions.mark_due([resource.pk])


def _waiting(look: Look, claim: Claim) -> _Finding | None:
    if not (names := _awaited(look.origin, dependencies.needed_by([look.resource])[look.resource.pk])):
        return None
    obstacle = Obstacle(reason=AWAITING, message=f"Rendering waits for {listing(names)}.", is_failure=False)
    return _Finding(look, claim, look.origin.but(obstacle=obstacle), claim.ending(""))


def _render(look: Look, claim: Claim) -> _Unsaved:
    rendering = look.render()
    return _Unsaved(look, claim, rendering, sum(len(canonical(one.content)) for one in rendering.rendered.documents))


def _store(batch: Sequence[_Unsaved | _Finding]) -> None:
    _finish([one for one in batch if isinstance(one, _Finding)])
    unsaved = [one for one in batch if isinstance(one, _Unsaved)]
    saved = saving.save_together({one.look: one.rendering for one in unsaved})
    if saved:
        subscriptions.finish([one.claim.ending(one.look.seen) for one in unsaved if one.look in saved])
    for one in unsaved:
        if one.look not in saved and (failure := _guarded(partial(_save_alone, one.rendering), one.look, one.claim)):
            _finish([failure])


def _save_alone(rendering: Rendering, look: Look, claim: Claim) -> None:
    subscriptions.finish([claim.ending(look.seen) if saving.save(look, rendering) else claim.ending("", again_in=0)])


def _guarded(work: Callable[[LookT, Claim], T], look: LookT, claim: Claim) -> T | _Finding:
    def tell(progress: str) -> None:
        obstacle = Obstacle(reason="Installing", message=progress, is_failure=False)
        saving.note([(look, look.origin.but(obstacle=obstacle))])
        db.release_connection()

    locating.progress.set(tell)
    try:
        return work(look, claim)
    except Exception as error:
        failure = saving.as_failure(look, error)
    origin = look.origin.but(obstacle=saving.obstacle_for(look, failure))
    if isinstance(look, Look) and look.has_found and not failure.may_pass:
        return _Finding(look, claim, origin, claim.ending(look.seen, claim.failures + 1))
    return _Finding(look, claim, origin, _retry(claim))


def _finish(findings: Sequence[_Finding]) -> None:
    if findings:
        late = saving.note([(one.look, one.origin) for one in findings])
        subscriptions.finish([one.claim.ending("", again_in=0) if one.look in late else one.ending for one in findings])
