"""Which commit a ref names."""

import re
from collections.abc import Callable, Mapping

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown, shown_url

WHOLE_ID = re.compile(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
# The server leaves the rest out, such as a ref for every pull request.
BRANCHES_AND_TAGS = ("--heads", "--tags")

# From ls-remote's options and patterns to the id of each ref.
ListRefs = Callable[[tuple[str, ...], tuple[str, ...]], Mapping[str, str]]


def commit_of(ref: str, url: str, list_refs: ListRefs) -> str:
    if WHOLE_ID.fullmatch(ref):
        return ref.lower()
    is_whole_name = ref == "HEAD" or ref.startswith("refs/")
    if is_whole_name and not ref.startswith(("refs/heads/", "refs/tags/")):
        ids = list_refs((), (ref,))
    else:
        ids = list_refs(BRANCHES_AND_TAGS, ())
    # As in git itself, a tag wins.
    for name in [ref] if is_whole_name else [f"refs/tags/{ref}", f"refs/heads/{ref}"]:
        if name in ids:
            return ids[name]
    raise SourceError(Reason.NOT_FOUND, f"{shown_url(url)} {_lack(ref, ids)}")


def _lack(ref: str, ids: Mapping[str, str]) -> str:
    if ref == "HEAD":
        return "is empty or has no default branch."
    if re.fullmatch(r"[0-9a-fA-F]{7,}", ref):
        return f"has no branch or tag {shown(ref)}. A commit needs its whole id, which `git rev-parse` prints."
    branches = [name.removeprefix("refs/heads/") for name in ids if name.startswith("refs/heads/")]
    known = f" Its branches: {shown(', '.join(branches))}." if 0 < len(branches) <= 5 else ""
    return f"has no {'ref' if ref.startswith('refs/') else 'branch or tag'} {shown(ref)}.{known}"
