"""From the documents of Argo CD and Flux to bundles, with a report on all that does not come along."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from controlplane.documents.reading import Document
from controlplane.documents.values import Object, dig
from controlplane.importing import dependencies
from controlplane.importing.argo import applications
from controlplane.importing.bundles import Draft
from controlplane.importing.flux import kustomizations, releases, sources
from controlplane.importing.metadata import carried_labels, owners_of
from controlplane.importing.originals import Original, Originals

_CONVERTERS = {
    "Application": applications.drafts_of,
    "Kustomization": kustomizations.drafts_of,
    "HelmRelease": releases.drafts_of,
}


@dataclass(frozen=True)
class Conversion:
    bundles: list[Object]
    report: list[str]
    # How many objects deploy something and got no bundle.
    refused: int


def convert(documents: Iterable[Document], namespace: str = "") -> Conversion:
    """`namespace` is for objects that name none."""
    originals = Originals(documents, namespace)
    drafts = {one: _drafts_of(one, originals) for one in originals if one.key.kind in _CONVERTERS}
    _refuse_namesakes(drafts)
    dependencies.link(drafts)
    for original in originals:
        if original in drafts or original.is_used:
            original.name_the_unread()
        else:
            _explain_unused(original, originals)
        if not original.is_refused:
            original.findings += [fault for draft in drafts.get(original, []) for fault in draft.faults()]
    deploying = [one for one in originals if one in drafts or one.key.kind == "ApplicationSet"]
    report = [line for one in originals for line in _report(one, drafts.get(one, []), one in deploying)]
    if originals.others:
        counts = ", ".join(f"{kind} ({count})" for kind, count in sorted(originals.others.items()))
        report.append(f"Left aside, being of other kinds or groups: {counts}")
    bundles = [draft.document() for one, some in drafts.items() if not one.is_refused for draft in some]
    return Conversion(bundles, report, sum(one.is_refused for one in deploying))


def _drafts_of(original: Original, originals: Originals) -> list[Draft]:
    labels = carried_labels(original)
    drafts = _CONVERTERS[original.key.kind](original, originals)
    for draft in drafts:
        draft.labels = labels
    return drafts


def _refuse_namesakes(drafts: Mapping[Original, list[Draft]]) -> None:
    """Only an object that names no namespace can have one."""
    counts = Counter(draft.name for some in drafts.values() for draft in some)
    for original, some in drafts.items():
        if any(counts[draft.name] > 1 for draft in some):
            original.metadata.refuse("namespace", "it is in the input both with and without one; give only one")


def _explain_unused(original: Original, originals: Originals) -> None:
    kind, _, name = original.key
    if kind != "ApplicationSet":
        original.top.note("", "nothing in the input uses it" if kind in sources.KINDS else "is not carried over")
        return
    if any(f"{kind} {name}" in owners_of(one) for one in originals):
        original.top.note("", "is not carried over; its Applications are, and no new ones will follow")
    else:
        original.top.refuse("", "its generators are not run; import the Applications that it made in the cluster")
    if not dig(original.content, "spec", "syncPolicy", "preserveResourcesOnDeletion"):
        original.top.note("", "delete it only with --cascade=orphan, or all that its Applications deployed goes too")


def _report(original: Original, drafts: list[Draft], deploys: bool) -> Iterator[str]:
    if original.is_refused:
        yield f"{original.key}{' -> no bundle' * deploys} ({original.place})"
    elif drafts:
        yield f"{original.key} -> {', '.join(map(str, drafts))}"
    elif original.findings:
        yield str(original.key)
    for finding in sorted(dict.fromkeys(original.findings), key=lambda one: not one.is_fatal):
        yield "  " + ": ".join(filter(None, ["error" if finding.is_fatal else "note", finding.field, finding.text]))
