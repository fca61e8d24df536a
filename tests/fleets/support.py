"""Three clusters, a Fleet over them, and what tests ask about both."""

from contextlib import ExitStack

from controlplane.administration import clusters
from controlplane.clusters.models import Cluster
from controlplane.fleets import decisions
from controlplane.monitoring import cluster_probes
from controlplane.queue import leases, subscriptions
from controlplane.store.models import Resource
from controlplane.store.writes import changes
from controlplane.workloads.descendants import POD
from reconcilers import ObjectType
from reconcilers.testing.cluster import Outsider
from reconcilers.testing.harness import TESTER
from reconcilers.testing.proxy import Proxy
from tests.support.objects import CONFIG_MAP, NAMESPACE, bundle, config_map, make, workload

FLEET = ObjectType("controlplane.internal/v1", "Fleet")
FLEETS = "/fleet/apis/controlplane.internal/v1/fleets"
CANARY = {"name": "canary", "clusterSelector": {"matchLabels": {"env": "staging"}}}
PROD = {"name": "prod"}
LABELS = {
    "sandbox": {"tier": "apps", "env": "staging", "region": "lab"},
    "east": {"tier": "apps", "env": "prod", "region": "us"},
    "west": {"tier": "apps", "env": "prod", "region": "eu"},
}


class Sites(ExitStack):
    def __init__(self, harness, sandboxes):
        super().__init__()
        self.harness, self.outsiders, self.proxies = harness, {"sandbox": harness.cluster}, {}
        self.label("sandbox")
        for name, sandbox in zip(("east", "west"), sandboxes, strict=True):
            self.proxies[name] = self.enter_context(Proxy(sandbox.endpoint))
            clusters.register(TESTER, name, self.proxies[name].endpoint, labels=LABELS[name])
            self.outsiders[name] = Outsider(sandbox.endpoint, harness.namespace)
            self.outsiders[name].create(make(NAMESPACE, harness.namespace))
        self.callback(harness.stop_watching)

    def label(self, name, **labels):
        """Over its usual ones. None takes one away."""
        labels = {key: value for key, value in (LABELS[name] | labels).items() if value}
        clusters.register(TESTER, name, Cluster.objects.get(name=name).endpoint, labels=labels)

    def probe(self, name):
        cluster_probes.probe(Cluster.objects.get(name=name).pk)

    def fleet(self, version="1", waves=(CANARY, PROD), image=None, template=None, metadata=None, **spec):
        """Its members hold the ConfigMap `settings` and, given an image, the Deployment `web`."""
        objects = [config_map("settings", version=version, where="${cluster.name}")]
        template = template or bundle(*objects, *([workload("web", image=image)] if image else []))
        template = template | {"metadata": {"namespace": self.harness.namespace}}
        selector = {"clusterSelector": {"matchLabels": {"tier": "apps"}}}
        return make(FLEET, "shop", metadata, spec=selector | {"template": template, "waves": list(waves)} | spec)

    def until(self, check, starts_pods=True):
        def simulate_and_check():
            for outsider in self.outsiders.values() if starts_pods else ():
                outsider.simulate([POD])
            return check()

        try:
            return self.harness.until(simulate_and_check, 30)
        except AssertionError:
            rows = Resource.objects.exclude(kind="NamespaceAccess")
            raise AssertionError([(str(row), row.condition("Ready")["message"]) for row in rows]) from None

    def settle(self):
        self.until(lambda: not (leases.clusters_with_work() or subscriptions.due_addresses()))

    def until_reason(self, fleet, reason):
        """Of its Ready condition, for its newest generation."""

        def reached():
            row = Resource.objects.get(pk=fleet["metadata"]["uid"])
            ready = row.condition("Ready")
            return (ready["reason"], ready["observedGeneration"]) == (reason, row.generation) and ready["message"]

        return self.until(reached)

    def ship(self, document):
        fleet = self.harness.apply(document)
        self.until_reason(fleet, "Reconciled")
        return self.harness.get(fleet)

    def decide(self, decision, fleet, *arguments, author=TESTER):
        with changes(author) as batch:
            getattr(decisions, decision)(batch, self.harness.target(fleet), *arguments)

    def versions(self):
        """As each cluster itself has it."""
        found = {name: outsider.get(CONFIG_MAP, "settings") for name, outsider in self.outsiders.items()}
        return tuple(live and live["data"]["version"] for live in found.values())

    def phases(self, fleet):
        return [wave["phase"] for wave in self.harness.get(fleet)["status"]["waves"]]


def member(cluster):
    return Resource.objects.filter(cluster__name=cluster, name="shop").first()
