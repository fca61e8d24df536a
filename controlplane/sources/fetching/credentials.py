"""What Git, chart repositories and registries have in common about signing in."""

import base64

from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown_url


class UntrustedError(SourceError):
    """The server's certificate did not verify."""


def basic(access: Access) -> str:
    """The Authorization header, if any. Forges take a token under any name, but not under none."""
    if not (access.repository and (access.username or access.password)):
        return ""
    # A pasted token often ends with a line break.
    pair = f"{access.username or 'git'}:{access.password}".rstrip("\r\n")
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def refused(url: str, access: Access) -> SourceError:
    if basic(access):
        problem = f"refused the credentials of the repository {access.repository}."
    elif access.repository:
        problem = f"does not exist or needs credentials, and the repository {access.repository} has none."
    else:
        problem = "does not exist or needs credentials. A superuser can register them under /repositories."
    return failure(Reason.UNAUTHORIZED, f"{shown_url(url)} {problem}", access)


def failure(reason: Reason, message: str, access: Access) -> SourceError:
    """One that a repository which was passed over may explain."""
    return SourceError(reason, f"{message} {access.passed_over}".rstrip())


def untrusted(url: str) -> SourceError:
    return UntrustedError(
        Reason.FETCH_FAILED,
        f"The certificate of {shown_url(url)} has expired, is for another host or is from an unknown authority. "
        "A superuser can register its authority under /repositories.",
    )
