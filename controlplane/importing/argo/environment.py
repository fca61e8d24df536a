"""Argo CD's build environment, which it substitutes into parameters, value files, images and labels."""

import re
from dataclasses import dataclass

from controlplane.importing.fields import Fields

# As Go's os.Expand reads them.
_VARIABLE = re.compile(r"\$(?:\{([^}]*)}|([*#$@!?0-9-]|[A-Za-z_][A-Za-z0-9_]*)|\{)")


@dataclass(frozen=True)
class Environment:
    variables: dict[str, str]

    def expand(self, fields: Fields, key: str, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            name = match[1] or match[2] or ""
            if name.startswith("ARGOCD_APP_REVISION"):
                fields.refuse(
                    key, "uses $ARGOCD_APP_REVISION, which changes with each commit; a bundle has no such value"
                )
            elif name != "$" and name not in self.variables:
                # The name may be the rest of a password.
                fields.note(key, "holds a $variable that Argo CD does not set, so it is blank here as it was there")
            return "$" if name == "$" else self.variables.get(name, "")

        return _VARIABLE.sub(value, text)
