"""The last check of every render: no object holds what SOPS encrypted, however it got there."""

import binascii
import re
from collections.abc import Iterator

from controlplane.documents.reading import Document
from controlplane.documents.values import canonical, dig
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import folders
from controlplane.sources.rendering.checkouts import MAX_FILES, Checkout, joined
from controlplane.sources.rendering.request import Request
from controlplane.sources.rendering.sops import CIPHERTEXT

# The shortest ciphertext takes more than this.
_SHORTEST = 100
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{%d,}" % _SHORTEST)
_IN_ALPHABET = bytes(bytes([code]).isalnum() or code in b"+/" for code in range(256))
_LINE_BREAK = re.compile(rb"\n *")
_MOST_LAYERS = 3


def refuse_ciphertext(documents: list[Document], request: Request, checkout: Checkout | None, path: str) -> None:
    for document in documents:
        if found := _ciphertext_in(canonical(document.content)):
            name = dig(document.content, "metadata", "name") or dig(document.content, "metadata", "generateName")
            file = next((file for file, content in _files(request, checkout, path) if found in content), None)
            raise SourceError(
                Reason.DECRYPTION_FAILED,
                f"{document.place}: {document.content.get('kind')} {name} holds SOPS ciphertext"
                f"{f' from {file}' if file else ''}, which is never applied. Only whole files are decrypted: "
                "manifests, a kustomization's files and helm.valuesFiles.",
            )


def _ciphertext_in(content: bytes, layer: int = 0) -> bytes | None:
    # base64 may be wrapped and indented, and a file may be in UTF-16.
    content = content.replace(b"\\n", b"\n").replace(b"\\r", b"").translate(None, b"\r\0")
    content = _LINE_BREAK.sub(b"", content)
    if b"ENC[" in content and (found := CIPHERTEXT.search(content.decode("latin-1"))):
        return found[0].encode()
    # Most of what is decoded is noise, over which the pattern is slow.
    if layer == _MOST_LAYERS or b"\1" * _SHORTEST not in content.translate(_IN_ALPHABET):
        return None
    for run in _BASE64.findall(content):
        # Whatever stood before the base64 may have joined it.
        for start in range(4):
            end = len(run) - (len(run) - start) % 4
            tail = run[end:] + b"==" if len(run) - end > 1 else b""
            if inner := _ciphertext_in(binascii.a2b_base64(run[start:end] + tail), layer + 1):
                return inner
    return None


def _files(request: Request, checkout: Checkout | None, path: str) -> Iterator[tuple[str, bytes]]:
    """Where it may have come from."""
    if request.chart:
        with folders.scratch() as scratch:
            chart = request.chart.unpack(scratch)
            for file in sorted(chart.rglob("*")):
                if file.is_file():
                    yield file.relative_to(chart).as_posix(), file.read_bytes()
    elif checkout:
        waiting = [path]
        for _ in range(MAX_FILES):
            if not waiting:
                break
            try:
                if checkout.snapshot.is_folder(inner := waiting.pop(0)):
                    waiting += [joined(inner, name) for name in checkout.snapshot.children(inner)]
                else:
                    yield inner, checkout.snapshot.read(inner)
            except SourceError:
                continue
