"""The address rule: only a registered repository may be private, plain HTTP or SSH."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from controlplane.clusters.proxies import UnusableProxy, read_proxy, with_scheme
from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown, shown_url
from controlplane.sources.urls import locate_source

REGISTER = "A superuser can register it under /repositories."
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some versions of Python call these global. The last is Azure's host agent.
_NOT_PUBLIC = [ip_network(one) for one in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "168.63.129.16/32")]


@dataclass(frozen=True)
class Route:
    """How a URL is reached."""

    scheme: str
    host: str
    port: int
    proxy: str
    # Of the proxy or else the host. Connect to no others: a name may resolve differently a moment later.
    addresses: tuple[str, ...]
    first_port: int


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in one for one in _NOT_PUBLIC)


def route_to(url: str, access: Access) -> Route:
    scheme, host, port = locate_source(url).origin
    if scheme == "oci":
        raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(url)} is not an https://, http:// or ssh:// URL.")
    advice = access.passed_over or REGISTER
    if not access.repository and scheme != "https":
        raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(url)} is not HTTPS. {advice}")
    proxy = "" if scheme == "ssh" else _proxy_for(scheme, host, port)
    # Behind a proxy, only the proxy may be able to resolve names.
    addresses = () if proxy and access.repository else _resolve(host, f" {advice}" if proxy else "")
    if not access.repository and not all(map(is_public, addresses)):
        raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(url)} is not at a public address. {advice}")
    if not proxy:
        return Route(scheme, host, port, "", addresses, port)
    first = urlsplit(proxy)
    first_port = first.port or (443 if first.scheme == "https" else 80)
    return Route(scheme, host, port, proxy, _resolve(first.hostname or ""), first_port)


def _resolve(host: str, advice: str = "") -> tuple[str, ...]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise SourceError(Reason.FETCH_FAILED, f"The host {shown(host)} was not found.{advice}") from None
    return tuple(dict.fromkeys(str(address[0]) for *_, address in found))


def _proxy_for(scheme: str, host: str, port: int) -> str:
    """By Go's rules, as Helm and kubectl: loopback is never proxied, and NO_PROXY may hold networks."""
    proxies = getproxies_environment()
    if scheme not in proxies or host == "localhost" or proxy_bypass_environment(f"{host}:{port}", proxies):
        return ""
    for network in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with suppress(ValueError):
            if ip_address(host) in ip_network(network.strip(), strict=False):
                return ""
    try:
        read_proxy(proxies[scheme], scheme)
    except UnusableProxy as error:
        raise SourceError(Reason.FETCH_FAILED, f"{error}.") from None
    return with_scheme(proxies[scheme])
