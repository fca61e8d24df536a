"""Takes revisions' content out of the history of one name, with what other revisions repeat of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import MD5, Cast, Now

from controlplane.db import query
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import canonical, field_path
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.store import blobs, sealing
from controlplane.store.annotations import CHANGE_CAUSE
from controlplane.store.models import ANNOTATIONS, CONTENT, SPEC, Revision, SealedValue
from controlplane.store.quoting import SHORTEST_COPY

# Later revisions carry these along unseen. The trigger that guards revisions names them too.
CARRIED = (LAST_APPLIED, CHANGE_CAUSE)
_WORD = re.compile(r"""[^\s"'=:,]+""")
_REFERENCE = re.compile(rb"sealed:[0-9a-f]+")

_DROP_ANNOTATION = """
    UPDATE store_revision SET packed_content = packed_content #- ARRAY['metadata', 'annotations', %(key)s]
    WHERE id = ANY(%(ids)s)
"""
_DROP_DIFFERENCE = """
    UPDATE store_revision
    SET diff = jsonb_path_query_array(diff, '$[*] ? (@.field != $field)', jsonb_build_object('field', %(field)s::text))
    WHERE id = ANY(%(ids)s)
"""


@dataclass(frozen=True)
class Outline:
    """A revision that has content, without the bulk of it."""

    pk: int
    uid: UUID
    number: int
    spec_digest: str
    labels: dict[str, str]
    # A long one is its reference, which is equal for equal texts.
    annotations: dict[str, Any]

    def has_metadata_of(self, other: "Outline") -> bool:
        return other.labels.items() <= self.labels.items() and other.annotations.items() <= self.annotations.items()


def outlines_of(revisions: QuerySet[Revision]) -> list[Outline]:
    """Oldest first. It locks them, so that erasures take turns."""
    rows = revisions.filter(erased_at=None).select_for_update().order_by("pk")
    columns = ("pk", "resource_uid", "number", MD5(Cast("content__spec", TextField())), "content__metadata")
    return [
        Outline(pk, uid, number, digest, metadata.get("labels", {}), metadata.get("annotations", {}))
        for pk, uid, number, digest, metadata in rows.values_list(*columns)
    ]


def with_copies(chosen: Collection[int], outlines: list[Outline]) -> list[Outline]:
    """A pause, a deletion or a restore stores the same content again.

    The revision that brought in a spec goes with all that have that spec. Any other may be chosen for its labels or
    annotations, and goes only with those that have these too.
    """
    by_spec = defaultdict(list)
    for outline in outlines:
        by_spec[outline.spec_digest].append(outline)
    found = set(chosen)
    for alike in by_spec.values():
        picked = [one for one in alike if one.pk in chosen]
        takes_all = alike[0].pk in chosen
        found |= {one.pk for one in alike if takes_all or one.pk in chosen or any(map(one.has_metadata_of, picked))}
    return [outline for outline in outlines if outline.pk in found]


def carried_from(erased: Collection[int], outlines: list[Outline], key: str) -> list[Outline]:
    """Those whose value of an annotation was brought in by one of the erased."""
    origins: dict[bytes, int] = {}
    holders = [outline for outline in outlines if key in outline.annotations]
    return [one for one in holders if origins.setdefault(canonical(one.annotations[key]), one.pk) in erased]


def erase(revisions: QuerySet[Revision], erased: Collection[int], author: str) -> Redactor:
    """Of all the revisions of one name. Returns a redactor for the values that no revision holds any longer."""
    query("SET LOCAL controlplane.erasing = on")
    outlines = outlines_of(revisions)
    lists = _lists_named_by(erased)
    for key in CARRIED:
        holders = {outline.pk for outline in carried_from(erased, outlines, key)}
        field = field_path(["metadata", "annotations", key])
        query(_DROP_ANNOTATION, {"key": key, "ids": list(holders.difference(erased))})
        query(_DROP_DIFFERENCE, {"field": field, "ids": list(holders | _successors(holders, outlines))})
    going, staying = revisions.filter(pk__in=erased), revisions.exclude(pk__in=erased)
    (texts, references), (kept_texts, kept_references) = _held_by(going), _held_by(staying)
    SealedValue.objects.filter(scope=_scope_of(going), pk__in=references - kept_references).delete()
    going.update(content={}, diff=[], message="", erased_at=Now(), erased_by=author)
    staying.filter(pk__in=_successors(erased, outlines)).update(diff=[])

    redactor = Redactor()
    redactor.learn(list(texts - kept_texts))
    for pk, message in staying.filter(pk__gt=min(erased)).exclude(message="").values_list("pk", "message"):
        if (hidden := redactor.hide(message)) != message:
            staying.filter(pk=pk).update(message=hidden)
    query("SET LOCAL controlplane.erasing = off")
    if lists:
        blobs.hold_back_saves()
        blobs.drop(lists - _still_named(lists))
    return redactor


def _lists_named_by(revisions: Collection[int]) -> set[str]:
    statement = "SELECT DISTINCT jsonb_array_elements_text({}) FROM store_revision WHERE id = ANY(%(ids)s)"
    union = " UNION ".join(map(statement.format, CONTENT.lists_sql("packed_content")))
    return {digest for (digest,) in query(union, {"ids": list(revisions)})}


def _still_named(lists: Collection[str]) -> set[str]:
    """By any revision or resource, of whatever name."""
    in_revisions = " OR ".join(
        f"EXISTS (SELECT FROM store_revision WHERE {named} ? digest)" for named in CONTENT.lists_sql("packed_content")
    )
    in_resources = (
        f"SELECT jsonb_array_elements_text({named}) FROM store_resource WHERE {named} ?| %(lists)s::text[]"
        for named in (*SPEC.lists_sql("packed_spec"), *ANNOTATIONS.lists_sql("annotations"))
    )
    parts = [f"SELECT digest FROM unnest(%(lists)s::text[]) AS digest WHERE {in_revisions}", *in_resources]
    return {digest for (digest,) in query(" UNION ".join(parts), {"lists": list(lists)})}


def _successors(keys: Collection[int], outlines: list[Outline]) -> set[int]:
    """Their diffs hold the values that they replaced."""
    following = {(outline.uid, outline.number + 1) for outline in outlines if outline.pk in keys}
    return {outline.pk for outline in outlines if (outline.uid, outline.number) in following}


def _held_by(revisions: QuerySet[Revision]) -> tuple[set[str], set[str]]:
    """The texts that a message might quote, and the references to sealed values."""
    texts: set[str] = set()
    references: set[bytes] = set()
    for pk in revisions.filter(erased_at=None).values_list("pk", flat=True):
        content = Revision.objects.values_list("content", flat=True).get(pk=pk)
        references.update(_REFERENCE.findall(canonical(content)))
        texts.update(text for text in _texts_in(content) if len(text) >= SHORTEST_COPY)
    return texts, {reference.decode() for reference in references}


def _texts_in(value: Any) -> Iterator[str]:
    """Each value, and those words in it that are more than letters, as in a line `password=s3cret`."""
    if isinstance(value, str):
        yield from (value, *(word for word in _WORD.findall(value) if not word.isalpha()))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from () if key == "kind" else _texts_in(item)


def _scope_of(revisions: QuerySet[Revision]) -> str:
    return sealing.scope_of(*revisions.values_list("cluster", "group", "kind", "namespace", "name")[0])
