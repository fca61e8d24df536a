"""Many applications over many clusters, some of them in trouble, for pages to be timed and looked at.

Three resources in the sandbox go through real passes. The rest are rows written directly, modelled on those, since
passes over 12,000 members would take minutes of CPU. No cluster holds their objects, so no worker may run afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction
from django.utils import timezone

from benchmarks.speed.growth import config_map
from controlplane import db
from controlplane.clusters.models import Cluster, Reachability
from controlplane.documents.values import Object, timestamp
from controlplane.engine.models import Event, Heartbeat, InventoryItem, Run
from controlplane.monitoring.heartbeats import ROLES, SWEEP
from controlplane.store import representation, rows
from controlplane.store.models import Record, Resource, Revision
from reconcilers.testing.harness import Harness

_OURS = "controlplane.internal/v1"
_TEAMS = ("billing", "catalog", "checkout", "identity", "logistics", "media", "payments", "search", "support", "web")
_PARTS = ("api", "worker", "gateway", "cache", "frontend", "scheduler", "indexer", "exporter", "webhooks", "reports")
_LONG = "-reconciliation-for-regulated-markets-v2"
_PULL = (
    "Step apply: Deployment {0}/{1} is not ready: the container app cannot pull the image {1}:2.0.0 (ImagePullBackOff)"
)
_QUOTA = "Step apply: Deployment {0}/{1}: forbidden: exceeded quota: compute, requested: limits.memory=4Gi"
_DOWN = "cannot connect to the API server: timed out"
_READY = ("True", "False", "False", "Reconciled", "Every step is done and every child is ready.")


@dataclass(frozen=True)
class Samples:
    """The uids of resources that went through real passes."""

    application: UUID
    large: UUID
    fleet: UUID
    gone: UUID


def _bundle(name: str, objects: list[Object]) -> Object:
    return {"apiVersion": _OURS, "kind": "Bundle", "metadata": {"name": name}, "spec": {"objects": objects}}


def _objects(name: str, version: str) -> list[Object]:
    labels, metadata = {"app": name}, {"metadata": {"name": name}}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": f"{name}:{version}"}]}}
    deployment = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment} | metadata,
        {"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": [{"port": 80}]}} | metadata,
        config_map(name),
    ]


def run_samples(harness: Harness, objects: int, edits: int) -> Samples:
    """A bundle with a long history, one with many objects, a deleted one, and a Fleet that waits for approval."""
    gone = harness.apply(_bundle("retired", [config_map("retired")]))
    harness.act("delete", gone)
    for edit in range(edits):
        application = harness.apply(_bundle("storefront", _objects("storefront", f"1.{edit}.0")))
    harness.until_ready(application)
    large = harness.apply(_bundle("dashboards", [config_map(f"dashboard-{number}") for number in range(objects)]))
    harness.until_ready(large)
    template = _bundle("banner", [config_map("banner")]) | {"metadata": {"namespace": harness.namespace}}
    spec = {"clusterSelector": {}, "template": template, "waves": [{"name": "prod", "approval": "Required"}]}
    fleet = harness.apply({"apiVersion": _OURS, "kind": "Fleet", "metadata": {"name": "banner"}, "spec": spec})
    harness.until(lambda: harness.condition(fleet)["reason"] == "AwaitingApproval")
    return Samples(*(UUID(one["metadata"]["uid"]) for one in (application, large, fleet, gone)))


def _conditions(verdict: Sequence[str], since: datetime) -> Object:
    *statuses, reason, message = verdict
    shared = {"reason": reason, "message": message, "observedGeneration": 2, "lastTransitionTime": timestamp(since)}
    types = zip(("Ready", "Reconciling", "Stalled"), statuses, strict=True)
    return {"observedGeneration": 2, "conditions": [{"type": name, "status": one} | shared for name, one in types]}


def _verdict(application: int, place: int, cluster: Cluster, *names: str) -> Sequence[str]:
    if cluster.is_down:
        return "Unknown", "Unknown", "Unknown", "ClusterUnreachable", _DOWN
    if application % 100 == 1 and place < 30:
        return "False", "False", "True", "ProgressDeadlineExceeded", _PULL.format(*names)
    if application % 70 == 3 and place == application % 7:
        return "False", "True", "False", "Retrying", _QUOTA.format(*names)
    return _READY


class _Rows:
    def __init__(self, samples: Samples, clusters: Sequence[Cluster]) -> None:
        self._clusters, self._now, self._no_cluster = clusters, timezone.now(), Cluster.fleet()
        self._fleet = Resource.objects.get(pk=samples.fleet)
        self._items = list(InventoryItem.objects.filter(owner=samples.application).values())
        self.tables: dict[Any, list[Object]] = {model: [] for model in (Resource, InventoryItem, Revision, Run, Event)}

    def add_application(self, number: int) -> None:
        namespace = _TEAMS[number % 10]
        endings = f"-{number // 100}" * (number >= 100) + _LONG * (number % 50 == 1)
        name = f"{namespace}-{_PARTS[number // 10 % 10]}{endings}"
        since, is_rolling = self._now - timedelta(minutes=7 + 37 * number), number % 60 == 2
        template = _bundle(name, _objects(name, "2.0.0")) | {"metadata": {"namespace": namespace}}
        fleet = Resource(cluster=self._no_cluster, kind="Fleet", name=name, authority=self._fleet.authority)
        canaries = {"name": "canary", "clusterSelector": {"matchLabels": {"env": "staging"}}}
        fleet.spec = self._fleet.spec | {"template": template, "waves": [canaries, {"name": "prod"}]}
        cells: list[Object] = []
        for place, cluster in enumerate(self._clusters):
            is_behind, verdict = is_rolling and place > 3, _verdict(number, place, cluster, namespace, name)
            version = f"{1 + number % 4}.{number % 13}.{0 if is_behind else 1}"
            member = Resource(cluster=cluster, kind="Bundle", namespace=namespace, name=name, owner_id=fleet.pk)
            member.spec = {
                "source": {"chart": {"repository": "https://charts.example", "name": name, "version": version}}
            }
            member.origin = {"wanted": "same", "rendered": "same", "shown": {"revision": version}}
            member.status = _conditions(verdict, since) | {"objects": 3, "healthy": 3 * (verdict is _READY)}
            self._add(member, since, "fleet")
            self._add_results(member, since)
            state = "Ready" if verdict is _READY else "Unavailable" if cluster.is_down else "Failed"
            cells.append({"name": cluster.name, "state": state, "generation": 2 - is_behind})
            cells[-1] |= {} if verdict is _READY else {"message": verdict[-1]}
        self._finish_fleet(fleet, cells, since)

    def _finish_fleet(self, fleet: Resource, cells: list[Object], since: datetime) -> None:
        updated, failed = (
            sum(one["generation"] == 2 for one in cells),
            [one for one in cells if one["state"] == "Failed"],
        )
        verdict: Sequence[str] = _READY
        if failed:
            verdict = "False", "False", "True", "MemberFailed", f"Wave prod has failed in {failed[0]['name']}"
        elif updated < len(cells):
            verdict = "False", "True", "False", "Soaking", "Wave canary soaks generation 2"
        waves = [
            {"name": name, "phase": "Passed", "generation": max(one["generation"] for one in some), "clusters": some}
            for name, some in (("canary", cells[:4]), ("prod", cells[4:]))
            if some
        ]
        counts = {"clusters": len(cells), "updated": updated, "ready": sum(one["state"] == "Ready" for one in cells)}
        fleet.status = _conditions(verdict, since) | counts | {"waves": waves}
        self._add(fleet, since, "api")

    def _add(self, resource: Resource, since: datetime, channel: str) -> None:
        resource.group, resource.version, resource.plural = self._fleet.group, "v1", f"{resource.kind.lower()}s"
        resource.generation = resource.revision = 2
        resource.state, resource.created_at, resource.is_provided = rows.state_of(resource), since, False
        columns = (field.attname for field in Resource._meta.concrete_fields)
        self.tables[Resource].append(db.values_of(resource, columns))
        field = f"spec.objects[Deployment/{resource.name}].spec.template.spec.containers[name=app].image"
        image = {"field": field, "from": f"{resource.name}:1.9.0", "to": f"{resource.name}:2.0.0"}
        common = Record.about(resource) | {
            "content": representation.content(resource),
            "author": "ci",
            "channel": channel,
        }
        for number, operation, diff in ((1, "create", []), (2, "update", [image])):
            own = {"number": number, "generation": number, "operation": operation, "diff": diff, "message": ""}
            self.tables[Revision].append(common | own | {"time": since - timedelta(days=2 - number)})

    def _add_results(self, member: Resource, since: datetime) -> None:
        ready, about = member.condition("Ready"), Record.about(member) | {"time": since + timedelta(seconds=9)}
        for item in self._items:
            own = {"cluster_id": member.cluster_id, "owner_id": member.pk, "uid": str(uuid4())}
            row = item | own | {"namespace": member.namespace, "name": member.name}
            del row["id"]
            if item["kind"] == "Deployment" and member.state == "Stalled":
                row["observed"] = (item["observed"] or {}) | {
                    "health": "InProgress",
                    "message": "0 of 2 replicas ready",
                }
            self.tables[InventoryItem].append(row)
        outcome = {"Failing": "Failed"}.get(member.state, member.state)
        run = {"generation": 2, "log_id": uuid4().hex[:16], "found_drift": False, "triggers": ["edit"], "steps": []}
        self.tables[Run].append(
            about | run | {"outcome": outcome, "message": ready["message"], "duration_ms": 40, "actions": []}
        )
        event = {
            "type": "Normal",
            "reason": "Creating-objects",
            "source": "bundle-controller",
            "digest": "",
            "count": 1,
        }
        self.tables[Event].append(about | event | {"message": f"Creating Deployment {member.namespace}/{member.name}"})


def write_rows(samples: Samples, clusters: Sequence[Cluster], applications: range) -> None:
    """A Fleet for each application, with a member of three objects in every cluster. The last cluster is down."""
    down, now = clusters[-1], timezone.now()
    down.health, down.health_message, down.health_since = Reachability.UNREACHABLE, _DOWN, now - timedelta(minutes=12)
    down.save()
    made = _Rows(samples, clusters)
    for number in applications:
        made.add_application(number)
    with transaction.atomic():
        # No watch is to hear of these, and the feed's trigger would write each row again.
        db.query("SET LOCAL session_replication_role = replica")
        for model, table in made.tables.items():
            for start in range(0, len(table), 2000):
                db.insert(model, table[start : start + 2000])
        # Or each page would warn that no worker runs.
        for role in (*ROLES, SWEEP):
            Heartbeat.objects.update_or_create(role=role, host="benchmark", defaults={"time": now + timedelta(days=1)})
