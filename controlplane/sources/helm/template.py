"""Renders a chart with `helm template`, against the real cluster."""

import os
import shutil
from pathlib import Path

import orjson

from controlplane.documents.reading import Document
from controlplane.kinds.source import LONGEST_RELEASE_NAME, Helm
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm import messages, schemas
from controlplane.sources.helm.assembly import Assembly
from controlplane.sources.helm.definitions import defined_by
from controlplane.sources.helm.files import Reader
from controlplane.sources.helm.lookups import ClusterView
from controlplane.sources.helm.output import Output
from controlplane.sources.helm.relay import relaying
from controlplane.sources.helm.values import Values
from controlplane.sources.programs import folders, running
from controlplane.sources.rendering.request import Rendered, Request

SECONDS = 60
_ENVIRONMENT = {
    # Nothing can be written there, which saves a file for each of the cluster's APIs.
    "KUBECACHEDIR": os.devnull,
}


def template(request: Request) -> Rendered:
    secrets: set[str] = set()
    with request.masking(secrets, messages.shortened), folders.scratch() as scratch:
        documents, reads = _render(request, scratch, secrets)
    return Rendered(documents=documents, reads=frozenset(reads), secrets=frozenset(secrets))


def _render(request: Request, scratch: Path, secrets: set[str]) -> tuple[list[Document], set[str]]:
    if request.cluster is None:
        problem = "The source is a chart, which needs a cluster. Make it a bundle's source, and sync that bundle."
        raise SourceError(Reason.RENDER_FAILED, problem)
    options, reader = _options(request), Reader()
    assembly, values = Assembly(request, scratch, reader), Values(request, scratch, reader, secrets)
    chart = assembly.build(scratch / "chart")
    for part in assembly.parts:
        schemas.confine(part, reader)
        values.decrypt_defaults(part)
    options += values.arguments(chart)

    given = set(secrets)
    cluster, output = ClusterView(request.cluster, secrets, request.withheld), Output(reader)
    if "--include-crds" in options:
        cluster.announce(defined_by(output.definitions_in(part.folder for part in assembly.parts)))
    definitions, others = output.read(_run(options, scratch, cluster))
    # Only helm knows which subcharts are enabled, and so which definitions are really coming.
    assumed = cluster.announced
    cluster.announce(defined_by(one.content for one in definitions))
    if cluster.announced != assumed:
        definitions, others = output.read(_run(options, scratch, cluster))
    # A chart that looks up its own Secret gets its defaults back, and they were no secret when it first wrote them.
    secrets -= values.default_words(secrets - given, assembly.parts)
    return definitions + others, assembly.reads | values.reads


def _options(request: Request) -> list[str]:
    helm = request.source.helm or Helm()
    name = helm.release_name or request.name
    if len(name) > LONGEST_RELEASE_NAME:
        problem = f"a release's name has at most {LONGEST_RELEASE_NAME} characters; set helm.releaseName."
        raise SourceError(Reason.RENDER_FAILED, problem)
    return [
        name,
        "./chart",
        f"--namespace={request.namespace or 'default'}",
        *([] if helm.skip_crds else ["--include-crds"]),
        *(["--is-upgrade"] if request.is_upgrade else []),
    ]


def _run(options: list[str], scratch: Path, cluster: ClusterView) -> Path:
    """The folder with the output."""
    shutil.rmtree(scratch / "output", ignore_errors=True)
    # With --output-dir, helm neither refuses objects that exist nor needs their kinds to be served yet.
    arguments = ["template", *options, "--dry-run=server", "--kubeconfig=kubeconfig", "--output-dir=output"]
    with relaying(cluster.get) as relay:
        (scratch / "kubeconfig").write_bytes(orjson.dumps(relay.kubeconfig))
        try:
            finished = running.run(
                "helm", arguments, folder=scratch, environment=_ENVIRONMENT, ports=[relay.server_port], seconds=SECONDS
            )
        except SourceError as error:
            # Unlike a limit that the chart reaches by itself, this may pass.
            if cluster.seconds_waited > SECONDS / 2:
                raise SourceError(Reason.CLUSTER_FAILED, f"the cluster answers too slowly: {error}") from None
            raise
    if finished.code or cluster.failure:
        said = messages.error_in(finished.stderr).replace(relay.url, "")
        said = said.replace(f"{scratch}/chart/", "").replace(str(scratch), "")
        raise _failure(said or f"helm ended with status {finished.code} and gave no reason.", cluster)
    if not cluster.was_asked:
        raise SourceError(
            Reason.PROGRAM_MISSING, "charts need Helm 4: older ones assume the cluster's version and APIs."
        )
    return scratch / "output"


def _failure(error: str, cluster: ClusterView) -> SourceError:
    failure = cluster.failure
    for api_version, why in cluster.unserved.items():
        if not failure and f"unable to get apiresource from unstructured: {api_version}," in error:
            failure = SourceError(Reason.CLUSTER_FAILED, why)
    if not failure:
        return SourceError(Reason.RENDER_FAILED, messages.without_values(error))
    return SourceError(failure.reason, ": ".join(filter(None, [messages.location_in(error), str(failure)])))
