"""What must hold once things have settled. It reads the cluster and the database itself."""

import base64
import json
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.faults import rollouts
from benchmarks.faults.world import (
    CONFIG_MAP,
    DEPLOYMENT,
    MARKER,
    ROTATIONS,
    SECRET,
    SOURCE,
    SPACE,
    TENANTS,
    World,
    manifest,
)
from controlplane.clusters.following import Follower, Listener, Name
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object, dig

OWNER = "controlplane.internal/owner"
FIREWALL_SET = ObjectType("firewall.metal-stack.io/v2", "FirewallSet")
_CHILD_KINDS = [
    *(CONFIG_MAP, SECRET, DEPLOYMENT, FIREWALL_SET, ObjectType("v1", "Service"), ObjectType("v1", "ServiceAccount")),
    *(
        ObjectType("rbac.authorization.k8s.io/v1", f"{scope}Role{part}")
        for scope in ("", "Cluster")
        for part in ("", "Binding")
    ),
]
# For these, the spec alone says which children there are.
_LISTING_KINDS = ("Bundle", "ClusterBundle", "NamespaceInjection", "ConfigMapPropagation")


def _contains(live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return all(_contains(dig(live, key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_contains, live, wanted))
    return bool(live == wanted)


class Checker(Listener):
    """From its creation it notes every FirewallSet, since a duplicate may be gone by the end."""

    def __init__(self, world: World) -> None:
        self._world, self._lab = world, world.lab
        self._sets: dict[tuple[str, str], set[str]] = defaultdict(set)
        follower = Follower(self._lab.cluster, FIREWALL_SET, self, 25, debounces=False)
        threading.Thread(target=follower.run, args=[threading.Event()], daemon=True).start()

    def changed(self, objects: dict[Name, Object | None]) -> None:
        for metadata in (live["metadata"] for live in objects.values() if live):
            revision = metadata["annotations"]["firewall.metal-stack.io/revision"]
            self._sets[metadata["labels"][OWNER], revision].add(metadata["uid"])

    def unsettled(self) -> list[str]:
        """What may still put itself right."""
        resources = self._lab.rows(
            f"""SELECT uid::text, kind, name, packed_spec, state, status FROM store_resource
                WHERE kind <> 'Fleet' AND namespace <> '{rollouts.SPACE}'"""
        )
        children = [
            live for kind in _CHILD_KINDS for page in self._lab.cluster.pages(kind, "", OWNER) for live in page["items"]
        ]
        by_owner = defaultdict(list)
        for live in children:
            by_owner[live["metadata"]["labels"][OWNER]].append(live)
        inventory = {uid for (uid,) in self._lab.rows("SELECT uid FROM engine_inventoryitem")}
        problems = [f"orphan: {ObjectRef.of(live)}" for live in children if live["metadata"]["uid"] not in inventory]
        for uid, kind, name, packed, state, status in resources:
            spec = self._whole(packed)
            in_conflict = any(one["metadata"]["name"] == "strangers" for one in spec.get("objects") or [])
            if state != ("Stalled" if in_conflict else "Ready"):
                problems.append(f"{kind} {name} is {state}: {status['conditions'][0]['message']}")
            wanted, owned = list(self._wanted(kind, name, spec)), by_owner[uid]
            problems += [
                f"{kind} {name} lacks {one}" for one in wanted if not any(_contains(live, one) for live in owned)
            ]
            counted = owned if kind in _LISTING_KINDS else [live for live in owned if live["kind"] == "FirewallSet"]
            if len(counted) > len(wanted) and not in_conflict:
                problems.append(f"{kind} {name} has more children than its spec")
        return problems + list(self._restarts())

    def _whole(self, spec: Object) -> Object:
        if not (lists := dig((spec.get("objects") or [None])[0], "$blobs", "lists")):
            return spec
        bodies = self._lab.rows(
            f"""SELECT body FROM unnest(ARRAY{lists}) WITH ORDINALITY AS list (digest, place)
                JOIN store_bloblist USING (digest), unnest(members) WITH ORDINALITY AS member (digest, place)
                JOIN store_blob AS blob ON blob.digest = member.digest ORDER BY list.place, member.place"""
        )
        return spec | {"objects": [json.loads(zlib.decompress(body)) for (body,) in bodies]}

    def _wanted(self, kind: str, name: str, spec: Object) -> Iterator[Object]:
        for one in spec.get("objects") or []:
            if one["kind"] == "Secret":
                value = f"{MARKER}-{one['metadata']['labels']['version']}"
                yield manifest(SECRET, name, data={"key": base64.b64encode(value.encode()).decode()})
            elif one["metadata"]["name"] != "strangers":
                yield one | {
                    "metadata": one["metadata"] | {"namespace": TENANTS[0] if kind == "NamespaceInjection" else SPACE}
                }
        if kind == "Broker":
            pod = {"spec": {"containers": [{"image": spec["dispatcher"]["image"]}]}}
            yield manifest(DEPLOYMENT, f"{name}-dispatcher", spec={"replicas": 1, "template": pod})
            yield manifest(DEPLOYMENT, f"{name}-publisher", spec={"replicas": 1})
        elif kind == "FirewallDeployment":
            yield {
                "kind": "FirewallSet",
                "spec": {"distance": 0, "replicas": spec["replicas"], "template": spec["template"]},
            }
        elif kind == "ConfigMapPropagation":
            original = self._lab.cluster.get(ObjectRef(CONFIG_MAP, SOURCE, "shared"))
            yield manifest(CONFIG_MAP, f"{name}-shared", data=dig(original, "data"))

    def _restarts(self) -> Iterator[str]:
        found = next(self._lab.cluster.pages(DEPLOYMENT, SPACE, "rolled"))["items"]
        assert len(found) == ROTATIONS
        for name, restarts in ((live["metadata"]["name"], live["metadata"]["generation"] - 1) for live in found):
            allowed = {True: [1], False: [0, 1], None: [0]}[self._world.rotated.get(name)]
            if restarts not in allowed:
                yield f"{name} was restarted {restarts} times, not {allowed[-1]}"

    def lasting(self) -> Iterator[str]:
        """What no later pass can put right."""
        history = self._lab.rows("SELECT resource_uid::text, generation, packed_content -> 'spec' FROM store_revision")
        specs = {(uid, generation): spec and self._whole(spec) for uid, generation, spec in history}
        for answer in self._world.acknowledged:
            if specs.get((answer["metadata"]["uid"], answer["metadata"]["generation"])) != answer["spec"]:
                yield f"an acknowledged write to {answer['metadata']['name']} is not in the history"
        for before in self._world.strangers:
            if self._lab.cluster.get(ObjectRef.of(before)) != before:
                yield f"a stranger's {ObjectRef.of(before)} was touched"
        yield from (f"{len(uids)} FirewallSets for {key}" for key, uids in list(self._sets.items()) if len(uids) > 1)
        observed: dict[str, int] = {}
        for uid, row in self._lab.rows('SELECT resource_uid::text, "row" FROM store_change ORDER BY version'):
            if row["status"]["observedGeneration"] < observed.get(uid, 0):
                yield f"the status of {row['kind']} {row['name']} went back to an older generation"
            observed[uid] = row["status"]["observedGeneration"]
        yield from self._leaks()

    def _leaks(self) -> Iterator[str]:
        # A prefix whose length is a multiple of three reads the same in every longer value's base64.
        spellings = MARKER, base64.b64encode(MARKER[:21].encode()).decode()
        texts = {path.name: path.read_text(errors="replace") for path in (self._lab.stack.home.path / "logs").iterdir()}
        for (table,) in self._lab.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            texts[table] = str(self._lab.rows(f"SELECT t::text FROM {table} AS t"))
        texts["a blob"] = str([zlib.decompress(body) for (body,) in self._lab.rows("SELECT body FROM store_blob")])
        return (f"a secret is in {name}" for name, text in texts.items() if any(word in text for word in spellings))

    def coverage(self) -> str:
        writes, rotations = len(self._world.acknowledged), len(self._world.rotated)
        return f"{writes} acknowledged writes, {len(self._sets)} FirewallSets, {rotations} rotations"
