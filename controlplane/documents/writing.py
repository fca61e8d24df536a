"""Text that kubectl and the API server read back as the very same value."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from controlplane.documents import scalars, slips

_MISREAD_WHEN_RAW = re.compile("[\x7f-\uffff]")
_UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029\ufeff]")


class _Representer(yaml.representer.SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None
        if not isinstance(scalars.resolve(data), str) or _UNICODE_LINE_BREAK.search(data):
            style = '"'
        elif "\n" in data:
            style = "|"
        elif slips.in_unquoted(data, is_key=True):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        """jsonb sorts keys by length, which would put an object's name at its end."""
        head = {key: data[key] for key in ("apiVersion", "kind", "metadata") if key in data}
        return super().represent_dict(head | data)


_Representer.add_representer(dict, _Representer.represent_dict)
_Representer.add_representer(str, _Representer.represent_str)


class _Dumper(_Representer, yaml.SafeDumper):
    pass


class _QuickDumper(_Representer, yaml.CSafeDumper):
    pass


def to_yaml(value: Any) -> str:
    dump: Callable[..., Any] = partial(yaml.dump, value, sort_keys=False, allow_unicode=True, width=2**30)
    text: str = dump(Dumper=_QuickDumper)
    # libyaml escapes an emoji, and with it every line break of that text.
    return dump(Dumper=_Dumper) if "\\U0001" in text else text


def to_apply_body(value: Any) -> bytes:
    """JSON for a server that parses it as YAML, which refuses surrogate pairs and folds U+0085."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _MISREAD_WHEN_RAW.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
