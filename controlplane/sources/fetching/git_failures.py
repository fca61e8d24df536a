"""From what git, curl and ssh print to one sentence."""

import re

from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import credentials
from controlplane.sources.fetching.wording import shown, shown_url


class RedirectedError(SourceError):
    pass


class DamagedError(SourceError):
    def __init__(self) -> None:
        super().__init__(Reason.FETCH_FAILED, "The cached copy of the repository was damaged; it is fetched anew.")


class UnadvertisedError(SourceError):
    """The server gives out only the commits that its refs point at."""


_DAMAGE = re.compile(
    r"^(fatal|error): .*(bad (object|shallow|config)|unresolved delta|necessary objects|is corrupt|not a git repo)",
    re.MULTILINE,
)
_CAUSES = [
    (r"not our ref|couldn't find remote ref", Reason.NOT_FOUND, "{url} has no such commit."),
    (
        r"host identification has changed",
        Reason.UNAUTHORIZED,
        "The host key of {url} differs from the one in the known hosts of the repository {name}.",
    ),
    (
        r"host key verification failed",
        Reason.UNAUTHORIZED,
        "The known hosts of the repository {name} hold no key for {url}; ssh-keyscan prints them.",
    ),
    (r"load key ", Reason.UNAUTHORIZED, "The SSH key of the repository {name} is not a private key."),
    (
        r"permission denied \(",
        Reason.UNAUTHORIZED,
        "{url} refused the SSH key of the repository {name}. "
        "Check the user, and that the key is the private one and has no passphrase.",
    ),
    (
        r"repository .*not found|error: 404|not appear to be a git repo|could not be found|not valid: is this a git",
        Reason.NOT_FOUND,
        "There is no Git repository at {url}, or it is hidden from these credentials.",
    ),
    (r"dumb http", Reason.FETCH_FAILED, "{url} does not speak Git's smart HTTP protocol."),
    (r"from proxy after connect|connect tunnel failed", Reason.FETCH_FAILED, "The proxy refused to connect to {url}."),
    (r"failed to connect|couldn't connect|connect to host", Reason.FETCH_FAILED, "Could not connect to {url}."),
    (r"died of signal 25", Reason.LIMIT_EXCEEDED, "A commit of {url} is larger than the limit of 1 GiB."),
]


def explained(said: str, url: str, access: Access) -> SourceError:
    where = shown_url(url)
    # A URL's own words must not pass for a cause.
    text = said.replace(url.rstrip("/"), "").lower()
    if re.search(r"returned error: 30\d", text):
        return RedirectedError(Reason.FETCH_FAILED, f"{where} redirects elsewhere. If it has moved, use its new URL.")
    if re.search(r"unadvertised object|want \w+ not valid", text):
        return UnadvertisedError(Reason.NOT_FOUND, f"{where} has no such commit.")
    if _DAMAGE.search(text):
        return DamagedError()
    if re.search(r"could not read (username|password)|authentication failed|returned error: 40[13]", text):
        return credentials.refused(url, access)
    if re.search(r"unable to access.*(certificate|ca cert|trust anchors)", text):
        return credentials.untrusted(url)
    for pattern, reason, message in _CAUSES:
        if re.search(pattern, text):
            return credentials.failure(reason, message.format(url=where, name=access.repository), access)
    if status := re.search(r"returned error: (\d+)", text):
        return SourceError(Reason.FETCH_FAILED, f"{where} answered HTTP {status[1]}.")
    # The server may echo what it was sent.
    for secret in filter(None, (credentials.basic(access).removeprefix("Basic "), access.password.strip())):
        said = said.replace(secret, "***")
    lines = [line for line in said.splitlines() if line.strip() and not line.lower().startswith(("warning", "hint"))]
    cause = re.sub(r"^(fatal|error): (unable to access '.*?': )?", "", lines[0]) if lines else "git gave no reason"
    return SourceError(Reason.FETCH_FAILED, f"Could not fetch {where}: {shown(cause)}")
