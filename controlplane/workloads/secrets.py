"""The Secrets that a pod uses."""

from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig

SECRET = ObjectType("v1", "Secret")


@dataclass(frozen=True)
class SecretUse:
    name: str
    is_optional: bool
    key: str = ""


def _use(reference: Object) -> SecretUse:
    name = reference.get("secretName") or reference.get("name", "")
    return SecretUse(name, reference.get("optional", False), reference.get("key", ""))


def in_environment(container: Object) -> Iterator[SecretUse]:
    whole = (source.get("secretRef") for source in container.get("envFrom", []))
    keys = (dig(variable, "valueFrom", "secretKeyRef") for variable in container.get("env", []))
    return (_use(reference) for reference in (*whole, *keys) if reference)


def in_volumes(pod: Object) -> Iterator[tuple[str, SecretUse]]:
    """Each with its volume's name."""
    for volume in pod["spec"].get("volumes", []):
        sources = [volume, *(dig(volume, "projected", "sources") or [])]
        yield from ((volume["name"], _use(source["secret"])) for source in sources if source.get("secret"))


def used_by(pod: Object) -> list[str]:
    containers = [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
    uses = [*(use for one in containers for use in in_environment(one)), *(use for _, use in in_volumes(pod))]
    return list(dict.fromkeys(use.name for use in uses if use.name))
