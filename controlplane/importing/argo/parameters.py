"""`helm.parameters`, which Argo CD passes as --set and --set-string, merged into plain values."""

import re
from typing import Any

from controlplane.documents.values import Object
from controlplane.importing.argo.environment import Environment
from controlplane.importing.argo.value_paths import ValuePath, put, value_at, value_path
from controlplane.importing.fields import Fields

_WORDS = {"true": True, "false": False, "null": None, "0": 0}
_LIST_ITEM = re.compile(r"((?:\\.|[^\\,}])*)[,}]", re.DOTALL)
# Helm reads a number in a values file as a float, which from here on prints as 1e+06.
_FIRST_WITH_EXPONENT = 10**6


def set_parameters(helm: Fields, values: Object, environment: Environment, has_files: bool) -> None:
    inline_lists: dict[ValuePath, bool] = {}
    # Helm takes every --set before the first --set-string.
    for parameter in sorted(helm.children("parameters"), key=lambda one: one.flag("forceString")):
        text = environment.expand(parameter, "value", parameter.text("value"))
        try:
            path = value_path(parameter.required("name"))
            outer = next((path[:depth] for depth, step in enumerate(path) if isinstance(step, int)), None)
            if has_files and outer and not inline_lists.setdefault(outer, isinstance(value_at(values, outer), list)):
                raise ValueError("sets one item of a list that valueFiles may hold; put the whole list in valuesObject")
            put(values, path, _value(parameter, text))
        except ValueError as error:
            parameter.refuse("", str(error))


def _value(parameter: Fields, text: str) -> Any:
    if not text.startswith("{"):
        return _typed(parameter, text)
    items = _LIST_ITEM.findall(text, 1)
    if not text.endswith("}") or "{" + ",".join(items) + "}" != text:
        raise ValueError("starts with { and is no list such as {a,b}, so Helm's --set cannot read it")
    return [_typed(parameter, item) for item in items]


def _typed(parameter: Fields, escaped: str) -> Any:
    text = re.sub(r"\\(.?)", r"\1", escaped, flags=re.DOTALL)
    if parameter.flag("forceString"):
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not re.fullmatch(r"[-+][0-9]{1,19}|[1-9][0-9]{0,18}", text) or not -(2**63) <= int(text) < 2**63:
        return text
    if abs(int(text)) < _FIRST_WITH_EXPONENT:
        return int(text)
    parameter.note("value", "is quoted, or Helm would print it as in 1e+06; unquote it if the chart needs a number")
    return str(int(text))
