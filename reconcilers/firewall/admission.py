"""Defaults and rules that span several fields."""

import base64
from collections.abc import Iterator

from reconcilers import FieldError, ObjectType, Parent, dig
from reconcilers.firewall import settings
from reconcilers.firewall.schema import DeploymentSpec

# The names of the access objects put 33 characters before it.
LONGEST_NAME = 220


def default(deployment: Parent[DeploymentSpec]) -> None:
    spec = deployment.spec
    spec.selector = spec.selector or dict(spec.template.metadata.labels)
    if not spec.template.spec.ssh_public_keys and (name := settings.text("SSH_KEY_SECRET")):
        encoded = dig(deployment.read(ObjectType("v1", "Secret"), name), "data", "id_rsa.pub")
        key = base64.b64decode(encoded or "").decode(errors="replace").strip()
        spec.template.spec.ssh_public_keys = [key] if key else []


def validate(deployment: Parent[DeploymentSpec]) -> Iterator[FieldError]:
    spec = deployment.spec
    if len(deployment.name) > LONGEST_NAME:
        yield FieldError("metadata.name", f"must be at most {LONGEST_NAME} characters, to fit its children's names")
    if not spec.selector:
        yield FieldError("spec.selector", "is required unless the template has labels", "FieldValueRequired")
    elif not spec.selector.items() <= spec.template.metadata.labels.items():
        yield FieldError("spec.selector", "must be a subset of template.metadata.labels")
    if not spec.template.spec.ssh_public_keys:
        secret = settings.text("SSH_KEY_SECRET")
        why = f"the Secret {secret} has no id_rsa.pub" if secret else "FIREWALL_SSH_KEY_SECRET is not set"
        yield FieldError("spec.template.spec.sshPublicKeys", f"is required, because {why}", "FieldValueRequired")


def validate_update(old: Parent[DeploymentSpec], new: Parent[DeploymentSpec]) -> Iterator[FieldError]:
    status = old.stored_status
    if old.spec.strategy != new.spec.strategy and status.get("targetReplicas") != status.get("readyReplicas"):
        yield FieldError("spec.strategy", "can change only while all replicas are ready", "FieldValueForbidden")
