"""Cuts what kustomize prints on failure down to the cause, in the repository's own names."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object, dig
from controlplane.sources.rendering.kustomizations import Kustomization
from controlplane.sources.rendering.staging import STAGED_PATH, Stage

LONGEST = 400
# Each level of bases puts one of these before the cause.
_LEVEL = re.compile(r"(?:recursed accumulation of path|couldn't make target for path) '[^']*?(staged-folder-\d+)': ")
_NO_PATCH = "is neither a strategic merge patch, with kind and metadata.name, nor a JSON patch"
_NOISE = [
    # Whole objects, patches and files, as text or as lists of bytes.
    (r"(?s) with config: `.*`", ""),
    (
        r"(?s)map\[string\]interface \{\}\{.*json: unsupported type: map\[interface \{\}\].*",
        "an object has a key that is not text; quote keys such as 9000 and true",
    ),
    (r"(?s) in object .*|: node contents:.*|(?<=is out of bounds) for value .*|decoding .*: json: ", ""),
    (r"(?s)unable to parse SM or JSON patch from \[patch: .*", f"an inline patch {_NO_PATCH}"),
    (r'unable to parse SM or JSON patch from \[path: "(.*)"\]', rf"\1 {_NO_PATCH}"),
    (r"(?s) \[patch: .*", ""),
    (r"trouble configuring builtin Patch\w+: |: no matches for Id .*", ""),
    (r"\[\d+(?: \d+)+\]", "[…]"),
    (r"literal sources \[(?>.*\]: invalid literal source ).*, expected", "a literal must be"),
    (r"accumulation err='accumulating resources from '[^']*': [^:]*must resolve to a file': ", ""),
    (r"accumulating (?:resources|components): |accumulation err='|loading KV pairs: ", ""),
    (r"(?s)': (?:must build at directory|evalsymlink failure).*", ""),
    (
        r"(?:recursed )?merging (?:resources )?from (?:path )?'([^']*)': may not add .* registered id: (.*)",
        r"\1 holds \2 a second time",
    ),
    (r"(?s)\ngoroutine \d+ \[.*", ""),
    # Addresses in memory would make the same failure read differently each time.
    (r"merging from generator &\{[^}]*\}: id ", "the generated "),
    (r'resid.ResId\{.{0,400}?Kind:"(\w*)".{0,40}?Name:"([^"]*)"[^}]*\}', r"\1 \2"),
    (r"\b0xc[0-9a-f]{9,}\b", "…"),
    (r"invalid Kustomization: (?:json: )?|Failed to read kustomization file under .*:", ""),
    (r"\.\[noGrp\]|\.\[noNs\]|\.\[noVer\]", ""),
]


def shortened(stderr: str, stage: Stage, top: Kustomization, secrets: Collection[str], given: Sequence[Object]) -> str:
    redactor = Redactor()
    redactor.learn([*secrets, *_secret_data([*given, *(d.content for file in stage.documents.values() for d in file)])])
    # Notes on deprecated fields come first.
    text = re.sub(r"(?m)^# Warning: .*\n", "", stderr).strip().removeprefix("Error: ")
    failed = top
    # A component's error comes in Go's quotes, once for each level.
    while quoted := re.fullmatch(r'(?s)(.*?)accumulateDirectory: "(.*)"', text):
        text = quoted[1] + re.sub(r'\\([\\"n])', lambda escape: escape[1].replace("n", "\n"), quoted[2])
    if levels := list(_LEVEL.finditer(text)):
        failed, text = stage.kustomizations.get(levels[-1][1], top), text[levels[-1].end() :]
    text = redactor.hide(text)
    for pattern, replacement in _NOISE:
        text = re.sub(pattern, replacement, text)
    text = STAGED_PATH.sub(stage.name_of, text.replace(f"{stage.root}/", "")).replace(str(stage.root), ".")
    text = " ".join(text.split()) or "kustomize failed and gave no reason"
    field = re.search(r'unknown field "(\w+)"|Go struct field (?:\w+\.)+(\w+)', text)
    place = failed.place_of(field[1] or field[2]) if field else failed.place
    return f"{place}: {text if len(text) <= LONGEST else text[: LONGEST - 1] + '…'}"


def _secret_data(objects: Sequence[Object]) -> Iterator[Any]:
    return (dig(one, key) for one in objects if one.get("kind") == "Secret" for key in ("data", "stringData"))
