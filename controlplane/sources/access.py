"""What one bundle may use to reach one URL."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Access:
    # The registered repository that covers the URL. Without one, it must be HTTPS to a public address.
    repository: str = ""
    username: str = ""
    password: str = field(default="", repr=False)
    ssh_key: str = field(default="", repr=False)
    known_hosts: str = ""
    certificate_authority: str = ""
    age_key: str = field(default="", repr=False)
    # Why a repository that covers the URL was passed over: a sentence to add to a failure.
    passed_over: str = ""


# Asked for every URL, those of redirects and dependencies too. Raises SourceError for one that is denied.
AccessFor = Callable[[str], Access]
