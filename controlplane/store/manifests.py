"""Questions about the objects that specs list."""

from collections.abc import Collection, Iterator

from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from controlplane.documents.values import Object, dig
from controlplane.store.models import SPEC, Revision

_LISTS = SPEC.lists_sql("packed_spec")[0]
_LISTING = f"""
    jsonb_path_query_array(packed_spec, '$.objects[*].metadata.name') ?| %s OR EXISTS (
        SELECT FROM store_bloblist
        WHERE digest = ANY(ARRAY(SELECT jsonb_array_elements_text({_LISTS}))) AND names && %s::text[])
"""


def heads_in(revision_id: int) -> Iterator[tuple[str, str, Object, str | None]]:
    """Each object's apiVersion, kind and metadata, and the spec's default namespace."""
    for content in Revision.objects.filter(pk=revision_id).values_list("content", flat=True):
        default = dig(content, "spec", "namespace")
        for one in dig(content, "spec", "objects") or []:
            yield one["apiVersion"], one["kind"], one["metadata"], default


def listing_any_of(names: Collection[str]) -> Q:
    """For resources: those whose spec may list an object of one of these names. It loads no spec."""
    return Q(RawSQL(_LISTING, [list(names)] * 2, BooleanField()))
