"""What a child's health is judged by, beside the object itself. It is stored with the child, for the watcher."""

import time
from collections.abc import Sequence

from controlplane.apply import quirks
from controlplane.clusters.errors import ApiError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.models import HOOK
from controlplane.health.checks import HealthCheck
from controlplane.health.definitions import expects_status
from controlplane.health.hooks import of_hook
from controlplane.health.installation import rules_digest
from controlplane.health.judging import health_of
from controlplane.kinds.context import HealthState
from controlplane.kinds.hooks import Hook
from controlplane.kinds.schema import Model
from controlplane.store.installation import identity

EXPECTS_STATUS = "expectsStatus"
GENERATED = "hasGeneratedName"
# A CRD can be a megabyte, and a batch of passes asks about the same few.
REMEMBERED_SECONDS = 10

_answers: dict[tuple[int, ObjectType], tuple[float, bool]] = {}


def judge(live: Object, criteria: Object) -> tuple[HealthState, str]:
    if HOOK in criteria and (judgement := of_hook(live, awaits_health=criteria[HOOK] == "argo")):
        return judgement
    checks = [HealthCheck.from_document(check) for check in criteria.get("checks", [])]
    return health_of(live, checks, criteria.get(EXPECTS_STATUS, False))


def for_hook(hook: Hook, is_generated: bool) -> Object:
    return {HOOK: "argo" if hook.is_argo else "helm"} | ({GENERATED: True} if is_generated else {})


def digest_of(criteria: Object) -> str:
    """With the rules in force, so that a judgement from before they changed is not relied on."""
    return identity().digest([rules_digest(), criteria])[:12] if criteria else rules_digest()


def criteria_for(cluster: Cluster, object_type: ObjectType, checks: Sequence[Model], earlier: Object) -> Object:
    """`earlier` holds what need not be asked again."""
    documents = (check.to_document() for check in checks)
    own = [
        one
        for one in documents
        if ObjectType(one["apiVersion"], one.get("kind", object_type.kind)).group_kind == object_type.group_kind
    ]
    criteria: Object = {"checks": own} if own else {}
    if quirks.is_custom(object_type):
        known = earlier.get(EXPECTS_STATUS)
        criteria[EXPECTS_STATUS] = _expects_status(cluster, object_type) if known is None else known
    return criteria


def _expects_status(cluster: Cluster, object_type: ObjectType) -> bool:
    until, answer = _answers.get((cluster.pk, object_type), (0, False))
    if time.monotonic() > until:
        # As the installation: a namespace's user may not read CRDs.
        client = cluster.client()
        release_connection()
        name = f"{client.discovery.route(object_type).plural}.{object_type.group}"
        try:
            definition = client.get(ObjectRef(quirks.DEFINITION, "", name))
        except ApiError as error:
            if error.code != 403:
                raise
            definition = None
        answer = definition is not None and expects_status(definition, object_type.api_version.rpartition("/")[2])
        _answers[cluster.pk, object_type] = time.monotonic() + REMEMBERED_SECONDS, answer
    return answer
