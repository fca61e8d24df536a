"""One of an Application's sources, as `spec.source`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from controlplane.documents.values import Object
from controlplane.importing.argo.environment import Environment
from controlplane.importing.argo.helm import helm_options, value_files
from controlplane.importing.argo.kustomize import kustomize_options
from controlplane.importing.fields import Fields, filled
from controlplane.importing.locations import folder, oci_chart, url_in
from controlplane.kinds.source import LONGEST_RELEASE_NAME

_RANGE = re.compile(r".*[*<>=~^|, ].*|v?\d+(\.\d+)?(\.[xX])+")


@dataclass(frozen=True)
class Context:
    """What a source takes from its Application."""

    name: str
    namespace: str
    variables: dict[str, str]
    # The Git sources that value files may name, by `$ref`.
    refs: Mapping[str, Object]


def is_chart(source: Fields) -> bool:
    return bool(source.text("chart")) or source.text("repoURL").startswith("oci://")


def git_of(source: Fields) -> Object:
    ref = source.text("targetRevision", "HEAD")
    source.refuse_if_set("tagPrefix", "a bundle follows a branch, a tag or a commit, and no range of tags")
    if _RANGE.fullmatch(ref):
        source.refuse("targetRevision", "Argo CD reads it as a range of tags; name one tag, or refs/heads/BRANCH")
    elif re.fullmatch("[0-9a-f]{7,39}", ref):
        source.note("targetRevision", "if it is the start of a commit id, write the whole id")
    return {"url": url_in(source, "repoURL"), "ref": ref}


def source_of(source: Fields, context: Context, bundle_name: str, detected: str) -> Object:
    """`detected` is the type that the Application's status gives, if it has one."""
    source.skip("name", "ref")
    if source.has("plugin") or detected == "Plugin":
        source.refuse("plugin", "a bundle runs no plugin; run it in CI and push the objects")
    chart = _chart(source) if is_chart(source) else None
    git = None if chart else git_of(source) | {"path": folder(source.text("path"))}
    own = {
        "ARGOCD_APP_SOURCE_REPO_URL": url_in(source, "repoURL"),
        "ARGOCD_APP_SOURCE_PATH": source.text("path"),
        "ARGOCD_APP_SOURCE_TARGET_REVISION": source.text("targetRevision"),
    }
    environment = Environment(context.variables | own)
    if git:
        source.note("path", "check that it holds no .argocd-source*.yaml, which a bundle does not read")
    files, git = value_files(source.child("helm"), git, context.refs, environment)
    helm = helm_options(source.child("helm"), context.name, context.namespace, environment, files)
    kustomize, directory = kustomize_options(source.child("kustomize"), environment), _directory(source)
    if chart or source.child("helm") or detected == "Helm":
        return filled(git=git, chart=chart, helm=helm, kustomize=kustomize)
    if source.child("kustomize") or detected == "Kustomize":
        return filled(git=git, kustomize=kustomize)
    # Only the repository knows whether the folder holds a chart, whose release must then keep its name.
    is_unknown = not (detected or source.child("directory"))
    if is_unknown and context.name != bundle_name and len(context.name) <= LONGEST_RELEASE_NAME:
        return filled(git=git, directory=directory, helm=helm)
    return filled(git=git, directory=directory)


def _chart(source: Fields) -> Object:
    url, name, version = url_in(source, "repoURL"), source.text("chart"), source.text("targetRevision", "*")
    if not url.startswith("oci://"):
        # Without a scheme, it is a registry.
        repository = url if "://" in url else f"oci://{url}"
        return {"repository": repository, "name": name, "version": "*" if version == "HEAD" else version}
    if folder(source.text("path")) != ".":
        source.refuse("path", "from a registry, a bundle takes only a whole chart")
    elif not (name or source.child("helm")):
        source.note("repoURL", "is taken for a chart; a bundle reads no other OCI artifact")
    chart = oci_chart(url) if name in ("", oci_chart(url)["name"]) else {"repository": url, "name": name}
    return chart | {"version": version}


def _directory(source: Fields) -> Object:
    directory = source.child("directory")
    directory.refuse_if_set("jsonnet", "a bundle runs no Jsonnet; run it in CI and push the objects")
    directory.refuse_if_set("disableExtensionFilter", "a bundle reads only .yaml, .yml and .json files")
    patterns = {key: [directory.text(key)] for key in ("include", "exclude") if directory.text(key)}
    return {"recurse": directory.flag("recurse")} | patterns
