"""The documents that an import is given."""

import re
from collections.abc import Iterable

from controlplane.documents.files import read_files
from controlplane.documents.reading import Document

_TOOLS_OBJECT = re.compile(r"apiVersion\W{1,20}(argoproj|\w+\.toolkit\.fluxcd)\.io/")


def read_inputs(names: Iterable[str]) -> tuple[list[Document], list[str]]:
    """A folder also holds templates and patches, which are no objects."""
    return read_files(names, _TOOLS_OBJECT.search)
