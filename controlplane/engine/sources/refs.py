"""A resource's source, or that of its template, at another Git ref or chart version."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from controlplane.documents.reading import Document
from controlplane.documents.values import Object, dig, merge_patch
from controlplane.documents.wording import listing
from controlplane.store.errors import BadRequest
from controlplane.store.models import Resource


def at_ref(resource: Resource, ref: str) -> Object:
    """A merge patch."""
    if not (resource.origin and _source_in(resource.spec)):
        raise BadRequest(f"{resource} has no source, so there is no ref to plan.")
    return _patch(resource.spec, ref)


def all_at_ref(documents: Sequence[Document], ref: str) -> list[Document]:
    """Those that follow Git, or else those that follow a chart. One ref cannot be meant for two repositories."""
    sources = [_source_in(document.content.get("spec")) for document in documents]
    addresses = [dig(source, "git", "url") for source in sources]
    if not any(addresses):
        addresses = [dig(source, "chart", "name") for source in sources]
    if len(distinct := sorted(set(map(str, filter(None, addresses))))) != 1:
        found = f"has several: {listing(distinct)}" if distinct else "has none"
        raise BadRequest(f"A ref is for one repository or chart, and the input {found}.")
    return [
        replace(one, content=merge_patch(one.content, _patch(one.content["spec"], ref))) if address else one
        for one, address in zip(documents, addresses, strict=True)
    ]


def _source_in(spec: Any) -> Any:
    return dig(spec, "source") or dig(spec, "template", "spec", "source")


def _patch(spec: Object, ref: str) -> Object:
    source = {"git": {"ref": ref}} if dig(_source_in(spec), "git") else {"chart": {"version": ref}}
    patch = {"spec": {"source": source}}
    return patch if spec.get("source") else {"spec": {"template": patch}}
