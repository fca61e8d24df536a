"""A source's `helm`: the release's name, its value files and its values."""

import re
from collections.abc import Mapping

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import text_of
from controlplane.documents.values import Object
from controlplane.documents.yaml_reader import YamlReader
from controlplane.importing.argo.environment import Environment
from controlplane.importing.argo.parameters import set_parameters
from controlplane.importing.fields import Fields, filled
from controlplane.importing.locations import folder


def helm_options(helm: Fields, release: str, namespace: str, environment: Environment, files: list[str]) -> Object:
    helm.refuse_if_set("fileParameters", "no value can be read from a file; put its text in valuesObject")
    if helm.text("namespace", namespace) != namespace:
        helm.refuse("namespace", "differs from the destination's, and a bundle has one namespace for both")
    helm.note_if_set("ignoreMissingValueFiles", "a missing file is an error here; take those out of valuesFiles")
    helm.note_if_set("skipSchemaValidation", "values are always checked against the chart's schema")
    helm.note_if_set("passCredentials", "credentials go only to the URL that they are registered for")
    for key in ("kubeVersion", "apiVersions"):
        helm.note_if_set(key, "is not carried over; the chart sees the real cluster")
    helm.skip_if("skipTests", True, False)
    values = _inline_values(helm)
    set_parameters(helm, values, environment, bool(files))
    name = helm.text("releaseName", release)
    return filled(releaseName=name, valuesFiles=files, values=values, skipCrds=helm.flag("skipCrds"))


def _inline_values(helm: Fields) -> Object:
    if helm.has("valuesObject"):
        helm.note_if_set("values", "is left out, as Argo CD ignores it beside valuesObject")
        return helm.mapping("valuesObject")
    try:
        documents = list(YamlReader(text_of(helm.text("values")), last_key_wins=True).documents())
    except UnreadableError as error:
        helm.refuse("values", str(error))
        return {}
    values = [value for _, value in documents if value is not None]
    if len(values) > 1 or not all(isinstance(value, dict) for value in values):
        helm.refuse("values", "must hold one YAML document, with keys")
        return {}
    return values[0] if values else {}


def value_files(
    helm: Fields, own: Object | None, refs: Mapping[str, Object], environment: Environment
) -> tuple[list[str], Object | None]:
    """The files, and the Git repository that holds them all: None where that is the chart itself."""
    files: list[str] = []
    holders = []
    for given in helm.texts("valueFiles"):
        first, _, rest = given.partition("/")
        ref = refs.get(first)
        if ref is None and first.startswith("$") and "ARGOCD_" not in first:
            helm.refuse("valueFiles", f"no Git source has the ref {first[1:]}")
            continue
        name = environment.expand(helm, "valueFiles", f"/{rest.lstrip('/')}" if ref else given)
        if "://" in name or re.search(r"[*?\[]", name):
            helm.refuse("valueFiles", "each must be one file of the repository, and no URL or pattern")
        # At the start, the chart's own defaults change nothing.
        elif ref or own or files or folder(name) != "values.yaml":
            files.append(name if ref or own else folder(name))
            holders.append(ref or own)
    holders += [own] if own else []
    if len({_identity(holder) for holder in holders}) > 1:
        helm.refuse("valueFiles", "a bundle reads files from one Git repository and ref, or else from the chart alone")
    return list(dict.fromkeys(files)), holders[-1] if holders else None


def _identity(git: Object | None) -> tuple[str, str] | None:
    return (git["url"].lower().rstrip("/").removesuffix(".git"), git["ref"]) if git else None
