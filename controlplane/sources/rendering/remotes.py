"""kustomize's ways to name a folder of another Git repository."""

import re
from urllib.parse import parse_qs

from pydantic import ValidationError

from controlplane.kinds.source import GitSource
from controlplane.sources.errors import Reason, SourceError, first_problem
from controlplane.sources.fetching.wording import shown_url

_REMOTE = re.compile(
    r"(?:git::)?(?:(?P<origin>[a-z][a-z0-9+.-]*://[^/?]*)/?|(?P<login>[a-z][a-z0-9-]*@[^/:]+)[/:]|github\.com[/:])"
    r"(?P<rest>[^?]*)(?:\?(?P<query>.*))?",
    re.IGNORECASE | re.DOTALL,
)
# Where the repository ends and the folder begins, in kustomize's order. The last is a guess.
_SPLITS = (r"(.*?_git/[^/]+)(.*)", r"(.*?)//(.*)", r"(.*?\.git)(/.*|)")
_OWNER_AND_NAME = r"([^/]*(?:/[^/]+)?)(.*)"


def is_remote(reference: str) -> bool:
    return _REMOTE.fullmatch(reference) is not None


def is_http(reference: str) -> bool:
    return reference.lower().startswith(("https://", "http://"))


def is_surely_git(reference: str) -> bool:
    rest = reference.partition("?")[0].partition("://")[2].partition("/")[2]
    return not is_http(reference) or (not is_surely_a_file(reference) and any(re.fullmatch(s, rest) for s in _SPLITS))


def is_surely_a_file(reference: str) -> bool:
    address = reference.partition("?")[0]
    return is_http(reference) and address.count("//") == 1 and address.lower().endswith((".yaml", ".yml", ".json"))


def git_source(reference: str) -> GitSource:
    remote = _REMOTE.fullmatch(reference)
    assert remote
    splits = (re.fullmatch(split, remote["rest"], re.DOTALL) for split in (*_SPLITS, _OWNER_AND_NAME))
    repository, path = next(filter(None, splits)).groups()
    start = f"{remote['login']}:" if remote["login"] else f"{remote['origin'] or 'https://github.com'}/"
    query = parse_qs(remote["query"] or "")
    ref = (query.get("ref") or query.get("version") or ["HEAD"])[0]
    try:
        return GitSource(url=start + repository, ref=ref, path=path.strip("/"))
    except ValidationError as error:
        raise SourceError(Reason.RENDER_FAILED, f"{shown_url(reference)}: {first_problem(error)}") from None
