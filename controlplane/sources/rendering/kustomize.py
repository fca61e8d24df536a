"""Runs kustomize, and tells which file each object came from."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from controlplane.documents.reading import Document
from controlplane.documents.values import Object, dig
from controlplane.sources.programs import folders, running
from controlplane.sources.rendering import complaints
from controlplane.sources.rendering.checkouts import Inputs, documents_in, failure
from controlplane.sources.rendering.kustomizations import Kustomization
from controlplane.sources.rendering.locations import Locator
from controlplane.sources.rendering.staging import STAGED_PATH, Stage

SECONDS = 120
_ORIGIN = "config.kubernetes.io/origin"
_TRANSFORMATIONS = "alpha.config.kubernetes.io/transformations"


def build(top: Kustomization, locator: Locator, inputs: Inputs, given: Sequence[Object] = ()) -> list[Document]:
    options = top.list_in("buildMetadata")
    wants_origins = "originAnnotations" in options
    options.append("originAnnotations")
    with folders.scratch() as root:
        stage = Stage(root, locator)
        stage.add(top, given=given)
        finished = running.run("kustomize", ["build", top.staged], folder=root, seconds=SECONDS)
    if finished.code:
        raise failure(complaints.shortened(finished.stderr, stage, top, inputs.secrets, given))
    documents = []
    for document in documents_in(f"the output of {top.name}", finished.stdout):
        content = document.content
        place = _place(content, stage) or top.name
        annotations = dig(content, "metadata", "annotations") or {}
        for key in annotations.keys() & {_TRANSFORMATIONS, *([_ORIGIN] if wants_origins else [])}:
            annotations[key] = STAGED_PATH.sub(lambda path: _relative(stage.name_of(path), top), annotations[key])
        if not wants_origins:
            remove_annotation(content, _ORIGIN)
        documents.append(Document(content, place))
    return documents


def remove_annotation(value: Any, key: str) -> None:
    """At any depth, since a replacement or a patch may copy an object's annotations to its pods."""
    if isinstance(value, dict):
        annotations = value.get("annotations")
        if isinstance(annotations, dict) and annotations.pop(key, None) is not None and not annotations:
            del value["annotations"]
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            remove_annotation(item, key)


def _relative(name: str, top: Kustomization) -> str:
    return name if ":" in name else posixpath.relpath(f"/{name}", f"/{top.folder.path}")


def _place(content: Object, stage: Stage) -> str | None:
    origin = re.search(r"^(?:path|configuredIn): (.*)", str(dig(content, "metadata", "annotations", _ORIGIN)), re.M)
    if not (path := origin and STAGED_PATH.search(origin[1])):
        return None
    # The name may have got a prefix and a suffix.
    name = str(dig(content, "metadata", "name"))
    likely = [
        (len(written), one.place)
        for one in stage.documents.get(path["file"], [])
        if one.content["kind"] == content.get("kind") and (written := str(one.content["metadata"]["name"])) in name
    ]
    return max(likely)[1] if likely else stage.name_of(path)
