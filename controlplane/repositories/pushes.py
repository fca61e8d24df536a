"""What a Git server's webhook says. Only which repository changed is believed: the commit comes from a poll."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object, dig
from controlplane.sources.urls import locate

_NAMES = (("repository", "full_name"), ("project", "path_with_namespace"))
_URLS = ("clone_url", "ssh_url", "html_url", "git_http_url", "git_ssh_url")


def is_ping(headers: Mapping[str, str]) -> bool:
    return headers.get("X-GitHub-Event") == "ping" or headers.get("X-Event-Key") == "diagnostics:ping"


def pushed_paths(body: bytes) -> set[str]:
    """Such as team/shop. Empty for a payload that names no repository, or that cannot be read."""
    if body.startswith(b"payload="):
        body = unquote_to_bytes(body.removeprefix(b"payload=").partition(b"&")[0].replace(b"+", b" "))
    try:
        return {path.lower() for path in _paths(read_object(body)) if path}
    except UnreadableError:
        return set()


def _paths(payload: Object) -> Iterator[str]:
    for place in _NAMES:
        if isinstance(name := dig(payload, *place), str):
            yield name
    for url in (dig(payload, holder, key) for holder in ("repository", "project") for key in _URLS):
        if isinstance(url, str):
            with suppress(ValueError):
                yield locate(url).path
    # Bitbucket Data Center.
    if (project := dig(payload, "repository", "project", "key")) and (slug := dig(payload, "repository", "slug")):
        yield f"{project}/{slug}"


def is_among(url: str, paths: Collection[str]) -> bool:
    """By the end of its path, since a server may know itself by another host, scheme or root than we do."""
    ours = f"/{locate(url).path.lower()}"
    return any(ours.endswith(f"/{path}") for path in paths)
