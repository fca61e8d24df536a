"""GitRepository, HelmRepository and OCIRepository: where a Kustomization or a HelmRelease gets its content."""

import re
from dataclasses import dataclass

from controlplane.documents.values import Object
from controlplane.importing.fields import Fields
from controlplane.importing.locations import NEEDS_A_REPOSITORY, folder, oci_chart, url_in
from controlplane.importing.metadata import read_source_metadata
from controlplane.importing.originals import Key, Original, Originals

KINDS = ("GitRepository", "HelmRepository", "OCIRepository", "HelmChart")

_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_OTHER_FILES = re.compile(r".*\*\.(?!ya?ml$|json$|tpl$)\w+")


@dataclass(frozen=True)
class Reference:
    """A field that names a source, and that source if it can be used."""

    fields: Fields
    kind: str
    source: Original | None

    def check(self) -> None:
        """After the source was read: what is fatal there is fatal for its user."""
        if self.source and self.source.is_refused:
            self.fields.refuse("", f"{self.source.key} cannot be carried over")


def follow(reference: Fields, namespace: str, originals: Originals, *kinds: str) -> Reference:
    reference.skip("apiVersion")
    key = Key(reference.required("kind"), reference.text("namespace", namespace), reference.required("name"))
    source = originals.get(key) if key.kind in kinds else None
    if source:
        source.is_used = True
        read_source_metadata(source)
        read_access(source.spec)
    elif key.kind in kinds:
        reference.refuse("", f"{key} is not in the input; give it too")
    elif key.kind:
        reference.refuse(
            "kind", f"is {key.kind}, and only {' or '.join(kinds)} can be carried over; name that one in the input"
        )
    return Reference(reference, key.kind, source)


def read_access(spec: Fields) -> None:
    spec.note_if_set("secretRef", f"credentials are not copied; {NEEDS_A_REPOSITORY} with them")
    spec.note_if_set("certSecretRef", f"certificates are not copied; {NEEDS_A_REPOSITORY} with its CA")
    spec.note_if_set("insecure", f"is not carried over; {NEEDS_A_REPOSITORY}")
    spec.note_if_set("verify", "is not carried over; a bundle checks no signature")
    spec.note_if_set("suspend", "is not carried over; the bundle takes the newest that its ref or version allows")
    if spec.text("provider", "generic") != "generic":
        spec.note("provider", f"a cloud's identity is not used; {NEEDS_A_REPOSITORY} with credentials")
    # The cluster's own default.
    spec.skip_if("timeout", "60s", "1m0s")


def git_of(reference: Reference, path: str) -> Object:
    if not reference.source:
        return {}
    spec, path = reference.source.spec, folder(path)
    spec.refuse_if_set("include", "a bundle reads one repository; use a remote base in the kustomization")
    spec.refuse_if_set("recurseSubmodules", "a bundle fetches no submodules")
    sparse = spec.texts("sparseCheckout")
    for key, hides in (
        ("ignore", _may_hide(spec.text("ignore"), path)),
        ("sparseCheckout", _lies_outside(path, sparse)),
    ):
        if hides:
            problem = f"spec.{key} of {reference.source.key} may hide files in {path} that a bundle would deploy"
            reference.fields.refuse("", f"{problem}; if it hides none, take it out of the input")
    return {"url": url_in(spec, "url"), "ref": _git_ref(spec.child("ref")), "path": path}


def _git_ref(ref: Fields) -> str:
    commit, name, semver, tag, branch = (ref.text(key) for key in ("commit", "name", "semver", "tag", "branch"))
    if semver and not (commit or name):
        ref.refuse("semver", "a bundle follows a branch, a tag or a commit, and no range of tags")
    return commit or name or tag or branch or "master"


def _lies_outside(path: str, folders: list[str]) -> bool:
    return bool(folders) and not any(f"{path}/".startswith(f"{folder(one)}/") for one in folders)


def _may_hide(ignore: str, path: str) -> bool:
    """False only for the usual forms: all but some folders, other folders, and files that are no manifests."""
    hides = False
    for line in map(str.strip, ignore.splitlines()):
        named = line.removeprefix("!").removesuffix("/**")
        if not line or line.startswith("#") or _OTHER_FILES.fullmatch(line):
            continue
        if line.startswith("!"):
            hides = hides and _lies_outside(path, [named])
        elif not re.fullmatch(r"/[\w./-]+", named) or path == ".":
            hides = True
        else:
            hides = hides or not (_lies_outside(path, [named]) and _lies_outside(folder(named), [path]))
    return hides


def chart_repository(spec: Fields) -> str:
    spec.skip_if("type", "default", "oci")
    spec.note_if_set("passCredentials", "credentials go only to the URL that they are registered for")
    return url_in(spec, "url")


def registry_chart(spec: Fields) -> Object:
    layer, ref = spec.child("layerSelector"), spec.child("ref")
    layer.skip_if("mediaType", _CHART_LAYER)
    layer.skip("operation")
    digest, semver, tag = ref.text("digest"), ref.text("semver"), ref.text("tag", "latest")
    if ref.text("semverFilter") and semver and not digest:
        ref.refuse("semverFilter", "a bundle filters no tags; narrow the range instead")
    return oci_chart(url_in(spec, "url")) | {"version": digest or semver or tag}
