"""Where a cluster is and how we prove who we are."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Credentials:
    token: str = field(default="", repr=False)
    client_certificate: str = field(default="", repr=False)
    client_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class Endpoint:
    server: str
    certificate_authority: str = ""
    tls_server_name: str = ""
    credentials: Credentials = field(default_factory=Credentials)
