"""The documents in the files, folders and standard input that `-f` names."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from controlplane.documents.errors import UnreadableError
from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.documents.reading import Document, read_documents, text_of

_SUFFIXES = (".yaml", ".yml", ".json")


def shown_name(name: str) -> str:
    return "standard input" if name == "-" else name


def read_files(names: Iterable[str], counts: Callable[[str], object] = bool) -> tuple[list[Document], list[str]]:
    """The documents, and a sentence for each file that cannot be read. `counts` picks among a folder's texts."""
    documents, problems = [], []
    for name, is_from_folder in _files(names):
        shown = shown_name(name)
        try:
            text = text_of(_content(name))
            if not is_from_folder or counts(text):
                documents += [Document(one.content, f"{shown}, {one.place}") for one in read_documents(text)]
        except UnreadableError as error:
            problems.append(f"{shown}: {error}")
        except OSError as error:
            problems.append(f"{shown}: {error.strerror}")
    return documents, problems


def _files(names: Iterable[str]) -> Iterator[tuple[str, bool]]:
    for name in dict.fromkeys(names):
        if name == "-" or not Path(name).is_dir():
            yield name, False
            continue
        for path in sorted(Path(name).rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(name).parts)
            if path.suffix.lower() in _SUFFIXES and path.is_file() and not is_hidden:
                yield str(path), True


def _content(name: str) -> bytes:
    if name == "-":
        content = sys.stdin.buffer.read(MAX_BODY_BYTES + 1)
    else:
        with Path(name).open("rb") as file:
            content = file.read(MAX_BODY_BYTES + 1)
    if len(content) > MAX_BODY_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return content
