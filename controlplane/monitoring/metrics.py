"""The Prometheus metrics, all read from the database. docs/operations.md lists them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from math import inf

from django.db.models import Count, Max, Min
from django.utils import timezone
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from controlplane import counters
from controlplane.clusters.models import Cluster
from controlplane.engine.inventory import orphans
from controlplane.engine.models import Counter, Heartbeat, Watch
from controlplane.monitoring import heartbeats
from controlplane.notifications.models import Delivery, DeliveryState
from controlplane.queue import backlog
from controlplane.store.models import Resource

PASS_BUCKETS = ("0.005", "0.025", "0.1", "0.5", "2.5", "10", "60", "+Inf")


def count_pass(resource: Resource, outcome: str, seconds: float) -> None:
    cluster = resource.cluster.name
    counters.add("passes", cluster=cluster, kind=resource.kind, outcome=str(outcome))
    counters.add("pass_bucket", cluster=cluster, le=next(le for le in PASS_BUCKETS if seconds <= float(le)))
    counters.add("pass_seconds", seconds, cluster=cluster)


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Stored())
    return generate_latest(registry)


def _age(moment: datetime | None) -> float:
    return (timezone.now() - moment).total_seconds() if moment else 0


def _left(cluster: Cluster) -> float:
    return -_age(cluster.credentials_expire_at) if cluster.credentials_expire_at else math.inf


def _gauge(name: str, meaning: str, labels: list[str], rows: list[tuple[list[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"controlplane_{name}", meaning, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


class _Stored(Collector):
    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("controlplane_up", "Always 1, so that its absence shows a failed scrape.", value=1)
        yield from _states()
        yield from _notifiers()
        yield from _counters()


def _states() -> Iterator[Metric]:
    places = list(Cluster.with_fleet.only("name", "health", "paused", "credentials_expire_at"))
    owed = {cluster: (count, _age(oldest)) for cluster, (count, oldest) in backlog.by_cluster().items()}
    queues = [([place.name], *owed.get(place.pk, (0, 0))) for place in places]
    yield _gauge("queue_depth", "Resources that are owed a pass.", ["cluster"], [(c, n) for c, n, _ in queues])
    yield _gauge("queue_age_seconds", "How long the oldest has waited.", ["cluster"], [(c, s) for c, _, s in queues])

    clusters = [place for place in places if not place.is_fleet]
    for name, meaning, rows in (
        ("cluster_up", "Whether the cluster answers and knows us.", [not c.is_down for c in clusters]),
        ("cluster_credentials_left_seconds", "Until its token or certificate expires.", list(map(_left, clusters))),
        ("cluster_paused", "Whether the whole cluster is paused.", [bool(c.paused) for c in clusters]),
    ):
        yield _gauge(name, meaning, ["cluster"], [([c.name], row) for c, row in zip(clusters, rows, strict=True)])

    states = Resource.objects.values_list("cluster__name", "kind", "state").annotate(Count("pk"))
    yield _gauge(
        "resources", "Resources by state.", ["cluster", "kind", "state"], [([c, k, s], n) for c, k, s, n in states]
    )

    strays = orphans.known().values_list("cluster__name", "kind").annotate(Count("pk"))
    meaning = "Objects with our labels that no resource holds."
    yield _gauge("orphans", meaning, ["cluster", "kind"], [([c, k], n) for c, k, n in strays])

    labels, fields = ["cluster", "group", "kind", "objects"], ("cluster__name", "group", "kind", "everything")
    watches = [
        ([*names, "all" if everything else "ours"], is_live, heard)
        for *names, everything, is_live, heard in Watch.objects.described().values_list(
            *fields, "is_live", "last_heard"
        )
    ]
    now = timezone.now()
    ages = [(values, (now - heard).total_seconds()) for values, _, heard in watches if heard]
    yield _gauge("watch_age_seconds", "Since the watch was last known to work.", labels, ages)
    yield _gauge("watch_up", "Whether the watch can be trusted.", labels, [(values, up) for values, up, _ in watches])

    reported = dict(Heartbeat.objects.values_list("role").annotate(Max("time")))
    ages = [
        ([role], _age(reported[role]) if role in reported else inf) for role in (*heartbeats.ROLES, heartbeats.SWEEP)
    ]
    yield _gauge("process_age_seconds", "Since a process of the role last reported.", ["role"], ages)


def _notifiers() -> Iterator[Metric]:
    pending = Delivery.objects.filter(state=DeliveryState.PENDING).values_list("notifier__name")
    rows = list(pending.annotate(Count("pk"), Min("time")))
    yield _gauge(
        "notifications_pending", "Messages that wait for a receiver.", ["notifier"], [([n], c) for n, c, _ in rows]
    )
    ages = [([name], _age(oldest)) for name, _, oldest in rows]
    yield _gauge("notifications_age_seconds", "How long the oldest has waited.", ["notifier"], ages)


def _counters() -> Iterator[Metric]:
    stored = defaultdict(list)
    for row in Counter.objects.order_by("pk"):
        stored[row.name].append(row)
    for name, meaning, labels in (
        ("passes", "Passes by outcome.", ["cluster", "kind", "outcome"]),
        ("cluster_requests", "Requests that workers and watchers sent.", ["cluster", "method", "code"]),
    ):
        counter = CounterMetricFamily(f"controlplane_{name}", meaning, labels=labels)
        for row in stored[name]:
            counter.add_metric([row.labels[label] for label in labels], row.value)
        yield counter
    counts = {(row.labels["cluster"], row.labels["le"]): row.value for row in stored["pass_bucket"]}
    histogram = HistogramMetricFamily("controlplane_pass_seconds", "How long a pass took.", labels=["cluster"])
    for total in stored["pass_seconds"]:
        running = accumulate(counts.get((total.labels["cluster"], le), 0) for le in PASS_BUCKETS)
        histogram.add_metric([total.labels["cluster"]], list(zip(PASS_BUCKETS, running, strict=True)), total.value)
    yield histogram
