"""helm's errors, made short."""

import re

from controlplane.documents.values import field_path
from controlplane.documents.wording import listing

LONGEST = 1000
_ERROR = re.compile(r"^Error: ", re.MULTILINE)
_ADVICE = "Use --debug flag to render out invalid YAML"
_LOCATION = re.compile(r"(?<![^\s():])[^\s():]++:\d+")
_SCHEMA = "values don't meet the specifications of the schema(s) in the following chart(s):\n"
_BROKEN_SCHEMA = "is not valid against metaschema"
_VIOLATION = re.compile(r"\s*- at '(?P<pointer>(?:[^'\\]|\\.)*)': (?P<problem>.*)")
_QUOTED = r"'(?:[^'\\]|\\.)*'"
_REWORDED = [
    (r"^(?:execution|parse) error at \((\S+)\): ", r"\1: "),
    (r"^template: |cannot unmarshal yaml document: |error converting YAML to JSON: (?:yaml: )?", ""),
    (r"error unmarshaling JSON: [\w :]{1,100} util\.SimpleHead$", "expected an object with keys"),
    (r"^YAML parse error on (\S+): ", r"the output of \1 is not a valid manifest: "),
    # These quote the value, which may be a secret too short or too altered to be masked.
    (r"unknown anchor .*", "an alias names no earlier anchor; quote text that starts with *"),
    (r"invalid map key: .*", "a key must be text; quote text that starts with { or ["),
    (r"^failed parsing --set-file data: .*", "valuesFrom: a targetPath does not fit the lists and maps of the values"),
]
_WITHOUT_VALUE = [
    (rf"^{_QUOTED} does not match pattern", "does not match pattern"),
    (rf"^(?:{_QUOTED}|\S+) is not valid ([\w-]+): .*", r"is not a valid \1"),
    (r"^((?:exclusiveM|m)(?:in|ax)imum|multipleOf|m(?:in|ax)Length): got \S+ want", r"needs \1"),
]


def error_in(stderr: str) -> str:
    """Warnings come before it, and may quote values."""
    start = _ERROR.search(stderr)
    return stderr[start.end() :].replace(_ADVICE, "").strip() if start else ""


def location_in(error: str) -> str:
    """The template and line where it happened, at the end of the includes that led there."""
    return ["", *(place for place in _LOCATION.findall(error) if "/templates/" in place)][-1]


def without_values(error: str) -> str:
    """The schema's violations by path. Any other error stays as it is."""
    if not error.startswith(_SCHEMA):
        return error
    chart, problems, is_first = "", [], False
    for line in filter(None, error.removeprefix(_SCHEMA).splitlines()):
        if found := _VIOLATION.fullmatch(line):
            if found["problem"] not in ("validation failed", "'allOf' failed"):
                problems.append(f"{_path(found['pointer'])} of {chart}: {_replaced(found['problem'], _WITHOUT_VALUE)}")
        elif is_first and _BROKEN_SCHEMA not in line:
            # What is wrong with the schema itself. A later line of no known form may be the rest of a value.
            problems.append(f"{chart}: {line.replace('file:///', '')}")
        if is_first := bool(re.fullmatch(r"[\w.-]+:", line)):
            chart = line.removesuffix(":")
    verdict = (
        "values.schema.json is no valid schema"
        if _BROKEN_SCHEMA in error
        else "the values do not fit values.schema.json"
    )
    # helm's order differs from run to run, and the same failure must give the same status.
    return f"{verdict}: {listing(sorted(set(problems)))}"


def shortened(error: str) -> str:
    """For text whose secrets are masked already, since a secret that is cut or reflowed is harder to find."""
    text = _replaced(" ".join(error.split()), _REWORDED)
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} … {text[-LONGEST // 2 :]}"


def _path(pointer: str) -> str:
    keys = [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
    return field_path([int(key) if re.fullmatch("[0-9]{1,9}", key) else key for key in keys]) or "the values"


def _replaced(text: str, replacements: list[tuple[str, str]]) -> str:
    for pattern, replacement in replacements:
        text = re.sub(pattern, replacement, text)
    return text
