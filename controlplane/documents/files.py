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


def read_files(
    names: Iterable[str], counts: Callable[[str], object] = lambda text: True
) -> tuple[list[Document], list[str]]:
    """The documents, and a sentence for each file that cannot be read. `counts` picks among a folder's texts."""
    documents, problems = [], []
    for name, is_from_folder in _files(names):
        shown = shown_name(name)
        try:
            text = text_of(_content(name))
            if is_from_folder and not counts(text):
                continue
            if is_from_folder and not text.strip():
                raise UnreadableError("it is empty. Did the command that made it fail? If not, put a comment in it.")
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
        yield from ((str(path), True) for path in _below(Path(name), set()))


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """With what cannot be read, so that it is reported: a bundle would lose the objects that were passed over."""
    seen.add(folder.resolve())
    try:
        for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
            if path.is_dir():
                yield from () if path.resolve() in seen else _below(path, seen)
            elif path.suffix.lower() in _SUFFIXES and (path.is_file() or not path.exists()):
                yield path
    except OSError:
        yield folder


def _content(name: str) -> bytes:
    if name == "-":
        content = sys.stdin.buffer.read(MAX_BODY_BYTES + 1)
    else:
        with Path(name).open("rb") as file:
            content = file.read(MAX_BODY_BYTES + 1)
    if len(content) > MAX_BODY_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return content
