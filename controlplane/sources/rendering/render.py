"""Plain files, a kustomization or a chart, by what is there; then `source.kustomize`; then substitution."""

from controlplane.documents import limits
from controlplane.documents.reading import Document
from controlplane.kinds.source import Directory, Kustomize, Source
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm.template import template
from controlplane.sources.rendering.checkouts import Checkout, Inputs, failure, joined, past_limit
from controlplane.sources.rendering.ciphertext import refuse_ciphertext
from controlplane.sources.rendering.locations import Location, Locator
from controlplane.sources.rendering.overlay import Overlay
from controlplane.sources.rendering.plain import read_folder
from controlplane.sources.rendering.request import Rendered, Request
from controlplane.sources.rendering.substitution import substituted


def render(request: Request) -> Rendered:
    inputs = Inputs()
    with request.masking(inputs.secrets):
        return _render(request, inputs)


def _render(request: Request, inputs: Inputs) -> Rendered:
    source, git = request.source, request.source.git
    path = git.folder if git else ""
    age_key = request.fetcher.access_for(git.url).age_key if git else ""
    checkout = Checkout(request.snapshot, inputs, age_key) if request.snapshot else None
    locator = Locator(request.fetcher, inputs)
    overlay = Overlay(source.kustomize or Kustomize(), Location(checkout, path), locator, inputs)
    reads: frozenset[str] = frozenset()
    documents: list[Document]
    if checkout is None or source.chart or _holds_a_chart(checkout, path):
        _refuse_patterns(source, "a chart")
        chart = template(request)
        reads = chart.reads
        inputs.secrets |= chart.secrets
        documents = overlay.over(chart.documents)
    elif checkout.kustomization_in(path):
        _refuse_helm(source, checkout.name_of(path))
        _refuse_patterns(source, "a kustomization")
        documents = overlay.over_kustomization()
    else:
        _refuse_helm(source, checkout.name_of(path))
        folder = read_folder(checkout, path, source.directory or Directory())
        documents = overlay.over(folder.documents, folder.bases)
    if len(documents) > limits.MAX_DOCUMENTS:
        raise past_limit(limits.TOO_MANY_DOCUMENTS)
    if request.variables is not None:
        documents = substituted(documents, request.variables, inputs.secrets)
    refuse_ciphertext(documents, request, checkout, path)
    return Rendered(documents, reads | (checkout.reads if checkout else set()), frozenset(inputs.secrets))


def _holds_a_chart(checkout: Checkout, path: str) -> bool:
    if checkout.snapshot.is_file(path):
        raise failure(f"git.path names the file {path}, and must name a folder; directory.include picks files in it")
    if not checkout.snapshot.is_folder(path):
        raise SourceError(Reason.NOT_FOUND, f"There is no folder {path} in commit {checkout.snapshot.commit[:7]}.")
    return checkout.has(joined(path, "Chart.yaml"))


def _refuse_helm(source: Source, folder: str) -> None:
    """`releaseName` alone passes, since an imported Application needs it in case its folder holds a chart."""
    settings = source.helm.to_document() if source.helm else {}
    if given := [key for key, value in settings.items() if value and key != "releaseName"]:
        raise failure(f"helm.{given[0]} is set, but the folder {folder} holds no Chart.yaml")


def _refuse_patterns(source: Source, found: str) -> None:
    """`recurse` alone passes, since an Argo CD Application brings it along whatever its folder holds."""
    if source.directory and (source.directory.include or source.directory.exclude):
        raise failure(f"directory.include and exclude pick plain files, but the source is {found}")
