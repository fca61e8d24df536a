"""The connection check for a URL that may be of Git, of a chart repository or of a registry."""

from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import git, indexes, refs, registries
from controlplane.sources.fetching.wording import shown_url


def check(url: str, access_for: AccessFor) -> str:
    if url.startswith("oci://"):
        return registries.check(url, access_for)
    if not url.startswith(("https://", "http://")) or url.rstrip("/").endswith(".git"):
        return _check_git(url, access_for)
    failures = []
    # Charts first, since they need no program.
    for attempt in (_check_index, _check_git):
        try:
            return attempt(url, access_for)
        except SourceError as error:
            failures.append(error)
    of_index, of_git = failures
    if of_index.reason is of_git.reason is Reason.NOT_FOUND:
        raise SourceError(
            Reason.NOT_FOUND,
            f"{shown_url(url)} answers, but is neither a Git nor a chart repository. "
            "If it is a prefix, check the URL of one beneath it.",
        )
    raise of_index if of_index.reason is Reason.UNAUTHORIZED or of_git.reason is Reason.NOT_FOUND else of_git


def _check_index(url: str, access_for: AccessFor) -> str:
    indexes.entries(indexes.refresh(url, access_for), url, "any", access_for)
    return "The chart repository answers with its index."


def _check_git(url: str, access_for: AccessFor) -> str:
    count = len(git.Remote(url, access_for).refs(refs.BRANCHES_AND_TAGS))
    return f"The Git repository answers, with {count:,} {'branch or tag' if count == 1 else 'branches and tags'}."
