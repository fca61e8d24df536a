"""What a target follows, as keyed digests, and how two readings differ."""

from collections.abc import Iterator

from reconcilers import Object, ObjectType, dig
from reconcilers.restart.schema import Trigger

# By "Kind/name": a digest for each key, or None for a source that does not exist.
Reading = dict[str, dict[str, str] | None]
MOST_KEYS_NAMED = 10


def _used_by(pod: Object) -> Iterator[tuple[str, str | None]]:
    for container in [*pod.get("initContainers", []), *pod["containers"]]:
        for entry in container.get("envFrom", []):
            yield "Secret", dig(entry, "secretRef", "name")
            yield "ConfigMap", dig(entry, "configMapRef", "name")
        for entry in container.get("env", []):
            yield "Secret", dig(entry, "valueFrom", "secretKeyRef", "name")
            yield "ConfigMap", dig(entry, "valueFrom", "configMapKeyRef", "name")
    for volume in pod.get("volumes", []):
        yield "Secret", dig(volume, "secret", "secretName")
        yield "ConfigMap", dig(volume, "configMap", "name")
        for entry in dig(volume, "projected", "sources") or []:
            yield "Secret", dig(entry, "secret", "name")
            yield "ConfigMap", dig(entry, "configMap", "name")


def _read_so_far(trigger: Trigger) -> Reading:
    return {}


def read(trigger: Trigger, workload: Object) -> Reading:
    listed = [(source.kind, source.name) for source in trigger.spec.sources]
    followed = {f"{kind}/{name}" for kind, name in listed or _used_by(workload["spec"]["template"]["spec"]) if name}
    known = trigger.once(_read_so_far)
    for source in followed - known.keys():
        kind, _, name = source.partition("/")
        live = trigger.read(ObjectType("v1", kind), name)
        content = live.get("data", {}) | live.get("binaryData", {}) if live else {}
        known[source] = {key: trigger.digest([source, key, value]) for key, value in content.items()} if live else None
    return {source: known[source] for source in sorted(followed)}


def describe_changes(before: Reading, after: Reading) -> str:
    """Empty if there are none. A source that is new to the target is no change."""
    causes = []
    for source, new in after.items():
        old, name = before.get(source, new), source.replace("/", " ")
        if old is None or new is None:
            causes += [] if old is new else [f"{name} was {'created' if old is None else 'deleted'}"]
        elif keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
            more = " and more" if len(keys) > MOST_KEYS_NAMED else ""
            causes.append(f"{name} changed in {', '.join(keys[:MOST_KEYS_NAMED])}{more}")
    return "; ".join(causes)
