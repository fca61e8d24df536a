"""What an admin says about a notifier."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from controlplane.kinds.schema import DnsLabel, LabelSelector, Model
from controlplane.repositories.spec import SECRET, Authority, Line

EventName = Literal[
    "stalled",
    "failing",
    "recovered",
    "deployed",
    "drift",
    "approvalWanted",
    "rolloutHalted",
    "rolloutUndone",
    "clusterDown",
    "clusterUp",
]


def _once_each(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


Names = Annotated[list[DnsLabel], AfterValidator(_once_each)]


class NotifierSpec(Model):
    """A URL or secret that is left out stays as it is stored."""

    url: Line | None = Field(None, json_schema_extra=SECRET, repr=False)
    """An Apprise URL such as slack://… or mailtos://…, an https:// URL for signed JSON, or a forge's address."""
    events: list[EventName] = Field([], max_length=100)
    """What to tell. By default, everything."""
    clusters: Names = Field([], max_length=1000)
    """Only these. By default all, and Fleets too."""
    namespaces: Names = Field([], max_length=100)
    """Only resources in these. By default, all."""
    commit_status: Literal["GitHub", "GitLab"] | None = None
    """Set statuses on the commits of bundles from this forge, and send no messages."""
    secret: Line | None = Field(None, json_schema_extra=SECRET, repr=False)
    """A forge's access token. Or a webhook's signing key; without one, a key is made and shown once."""
    certificate_authority: Authority = ""
    """PEM text, for a webhook or forge that the system's authorities do not vouch for."""
    selector: LabelSelector | None = None
    """Only resources with these labels."""
