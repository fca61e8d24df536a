"""Secret values that a kind or a source rendered and no spec holds. They are kept, encrypted, to be recognised."""

import time
from collections.abc import Collection
from uuid import UUID

from controlplane import crypto, db
from controlplane.documents import withholding
from controlplane.store.installation import identity
from controlplane.store.models import Resource, SealedValue

# Unlike "sealed:", it opens in no spec.
PREFIX = "rendered:"


def scope_of(resource: UUID) -> str:
    return withholding.scope(f"{PREFIX}{resource}")


def store(resource: Resource, values: Collection[str]) -> dict[str, str]:
    """Returns each value's reference. References sort by age."""
    scope = scope_of(resource.uid)
    references = {value: f"{PREFIX}{time.time_ns()}:{identity().digest([scope, value])}" for value in values}
    rows = [
        {"reference": reference, "scope": scope, "encrypted": crypto.encrypt(value.encode())}
        for value, reference in references.items()
    ]
    db.insert(SealedValue, rows)
    return references


def forget(references: Collection[str]) -> None:
    if references:
        SealedValue.objects.filter(pk__in=references).delete()


def forget_orphans() -> None:
    db.query(
        """DELETE FROM store_sealedvalue WHERE scope LIKE %(prefix)s || '%%'
           AND NOT EXISTS (SELECT 1 FROM store_resource WHERE %(prefix)s || uid = scope)""",
        {"prefix": PREFIX},
    )
