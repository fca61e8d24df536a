"""Run with the released code: fills an empty database, and writes backup.zip and answers.json into a folder.

The files in `stored/` are such a pair. `pytest tests/upgrade -n0 --basetemp=DIR` leaves a new one under DIR.
"""

# ruff: noqa: E402
import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import django

django.setup()

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client

import controlplane
from controlplane.accounts.models import Token
from controlplane.administration import grants, tokens
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.kinds.registry import installed
from controlplane.store import representation
from controlplane.store.models import Resource
from controlplane.store.revisions import OPERATOR
from reconcilers.testing.harness import Harness
from tests.support import objects
from tests.support.objects import bundle, config_map, example, job, make, secret, workload

SECRETS = ["first-password", "second-password", "deleted-password", "firewall-userdata"]


def from_example(file, name, **spec):
    document = example(file)[-1]
    return document | {"metadata": {"name": name}, "spec": document["spec"] | spec}


def shop(password, level):
    """Much as Helm renders a chart, and as kubectl applies it."""
    web = workload(
        "web",
        container={"envFrom": [{"secretRef": {"name": "web"}}, {"configMapRef": {"name": "web"}}], "resources": None},
        pod={"serviceAccountName": "web"},
        metadata={"creationTimestamp": None},
    )
    document = bundle(
        secret("web", password=password),
        config_map("web", level=level, note="naïve\ttext\\\n"),
        config_map("kept", {"annotations": {"helm.sh/resource-policy": "keep"}}),
        make(objects.ACCOUNT, "web"),
        make(objects.SERVICE, "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}),
        web,
        job("migrate", {"annotations": {"helm.sh/hook": "pre-install"}}),
        job("uninstall", {"annotations": {"helm.sh/hook": "pre-delete"}}),
        name="shop",
        metadata={"labels": {"team": "shop"}},
    )
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(document)}
    document["metadata"]["annotations"] = applied | {"kubernetes.io/change-cause": f"Log at {level}"}
    return document


def hooked():
    """The release applied these hooks as it did any other object."""

    def marked(**annotations):
        return {
            "annotations": {f"argocd.argoproj.io/{key.replace('_', '-')}": text for key, text in annotations.items()}
        }

    return bundle(
        job("schema", marked(hook="PreSync", hook_delete_policy="HookSucceeded")),
        config_map("announcement", marked(hook="PostSync")),
        config_map("front", marked(sync_wave="1")),
        name="hooked",
    )


def large(level):
    """Too large to stay in its rows, as is kubectl's copy of it."""
    files = (config_map(f"large-{number}", text=f"naïve {number} " * 100) for number in range(8))
    document = bundle(*files, config_map("large", level=level), name="large")
    document["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(document)}
    return document


def store_resources(harness):
    here, tenant = harness.namespace, f"{harness.namespace}-tenant"
    originals = os.environ["PROPAGATION_SOURCE_NAMESPACES"]
    for manifest in example("sandbox-definitions")[0]["spec"]["objects"][:2]:
        harness.cluster.install_definition(manifest)
    labels = {"knative.dev/config-propagation": "original", "knative.dev/config-category": "eventing"}
    firewall = from_example("firewall", here, replicas=1)
    firewall["spec"]["template"]["spec"]["userdata"] = SECRETS[3]
    documents = [
        objects.cluster_bundle(
            make(objects.NAMESPACE, originals),
            make(objects.NAMESPACE, tenant, {"labels": {"tenant": here}}),
            config_map("config-logging", {"namespace": originals, "labels": labels}, level="info"),
            name=here,
        ),
        shop(SECRETS[0], "info"),
        bundle(config_map("later"), name="later", dependsOn=[{"name": "shop"}]),
        large("info"),
        hooked(),
        from_example("broker", "orders"),
        firewall,
        from_example("propagation", "shared", originalNamespace=originals),
        from_example("injection", here, namespaceSelector={"matchLabels": {"tenant": here}}, systemNamespace=originals),
        from_example("restart", "web", targets=[{"kind": "Deployment", "name": "web"}], minInterval="1s"),
        bundle(secret("gone", password=SECRETS[2]), name="gone"),
        bundle(config_map("held"), name="held"),
    ]
    saved = [harness.apply(document) for document in documents]
    for resource in saved:
        harness.until_ready(resource)
    *_, trigger, gone, held = saved
    harness.act("delete", gone)
    harness.act("pause", held, "A freeze", "2999-01-01T00:00:00Z")
    harness.apply(shop(SECRETS[1], "debug"))
    harness.apply(large("debug"))
    harness.until(lambda: harness.get(trigger)["status"]["restarts"] and not harness.get(gone))
    for _ in range(2):
        for row in Resource.objects.exclude(name="held"):
            harness.until_ready(representation.document(row))
        harness.settle()
    assert set(Resource.objects.values_list("kind", flat=True)) == {one.parent.name for one in installed().all()}


def store_people(namespace):
    """Returns the secrets of their tokens."""
    ada, bob = User.objects.create_superuser("ada", password="ada-password"), User.objects.create_user("bob")
    bob.groups.add(Group.objects.create(name="shop"))
    grants.give(OPERATOR, grants.GrantSpec(group="shop", role="view", cluster="sandbox", namespace=namespace))
    grants.give(OPERATOR, grants.GrantSpec(user="bob", role="edit", kind="ClusterBundle"))
    specs = {"full": (ada, {}), "narrowed": (ada, {"role": "view", "kind": "Broker"}), "granted": (bob, {})}
    issued = {
        name: tokens.issue(OPERATOR, user, tokens.TokenSpec(name=name, **limits))[1]
        for name, (user, limits) in specs.items()
    }
    # The stored backup must go on working.
    Token.objects.update(expires_at=datetime(2999, 1, 1, tzinfo=UTC))
    return issued


def answers_for(issued):
    kinds = [one.parent for one in installed().all()]
    lists = [f"/clusters/sandbox/apis/{kind.api_version}/{kind.plural}" for kind in kinds]
    paths = ["/clusters", "/grants", "/tokens", "/history?limit=1000", *lists]
    for row in Resource.objects.all():
        place = f"/namespaces/{row.namespace}" if row.namespace else ""
        paths.append(f"/clusters/sandbox/apis/{row.api_version}{place}/{row.plural}/{row.name}/children")
    answers = []
    for holder, token in issued.items():
        client = Client(headers={"host": "localhost", "authorization": f"Bearer {token}"})
        for path in paths if holder == "full" else lists:
            answers.append({"token": token, "path": path, "items": client.get(path).json()["items"]})
    return answers


def main(folder, server, token):
    assert Path(controlplane.__file__).is_relative_to(Path.cwd())
    call_command("upgrade")
    endpoint = Endpoint(server, credentials=Credentials(token))
    with Harness(endpoint, endpoint) as harness:
        store_resources(harness)
    answers = answers_for(store_people(harness.namespace))
    stored = {"namespace": harness.namespace, "secrets": SECRETS, "clusterToken": token, "answers": answers}
    (Path(folder) / "answers.json").write_text(json.dumps(stored))
    call_command("backup", Path(folder) / "backup.zip")


main(*sys.argv[1:])
