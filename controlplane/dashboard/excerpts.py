"""Documents as YAML for a page, cut off where they grow too long to read there."""

from controlplane.diffing.shortening import start_of
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml

MOST_BYTES = 256 * 1024
_NOTE = "# The rest is too long to show here. The REST API has all of it.\n"


def excerpt(document: Object) -> str:
    text = to_yaml(shown := start_of(document, MOST_BYTES))
    return text if shown is document and len(text) <= 2 * MOST_BYTES else f"{text[: 2 * MOST_BYTES]}\n{_NOTE}"
