"""The address rule: only a registered repository may be private, plain HTTP or SSH."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown, shown_url

REGISTER = "A superuser can register it under /repositories."
_PORTS = {"https": 443, "http": 80, "ssh": 22}
_SCP_STYLE = re.compile(r"(\w[\w.-]*@\w[\w.-]*):([^\s:]+)")
# Narrow enough that Python, curl and ssh all read the same host from it.
_AUTHORITY = re.compile(r"(?P<user>\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(:\d{1,5})?", re.ASCII)
_NUMERIC_HOST = re.compile(r"(.*\.)?(\d+|0x[0-9a-f]*)\.?")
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
    scheme, host, port = _parts(url)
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
    return Route(scheme, host, port, proxy, _resolve(first.hostname or ""), first.port or _PORTS[first.scheme])


def _parts(url: str) -> tuple[str, str, int]:
    scp_style = _SCP_STYLE.fullmatch(url)
    with suppress(ValueError):
        parts = urlsplit(f"ssh://{scp_style[1]}/{scp_style[2]}" if scp_style else url)
        authority, host = _AUTHORITY.fullmatch(parts.netloc), parts.hostname or ""
        if "@" in parts.netloc and (parts.scheme != "ssh" or parts.password):
            raise SourceError(Reason.NOT_ALLOWED, f"A URL of {shown(host)} holds credentials. {REGISTER}")
        if _NUMERIC_HOST.fullmatch(host):
            ip_address(host)
        # A server would resolve these, and so leave the prefix that the credentials are for.
        has_dots = ".." in re.split(r"[/\\;]", unquote(parts.path))
        if authority and parts.scheme in _PORTS and url.isprintable() and url == url.strip() and not has_dots:
            return parts.scheme, host, parts.port or _PORTS[parts.scheme]
    raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(url)} is not a plain https://, http:// or ssh:// URL.")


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
    proxy = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    with suppress(ValueError):
        if (parts := urlsplit(proxy)).scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise SourceError(Reason.FETCH_FAILED, f"{scheme.upper()}_PROXY must be an http:// or https:// URL.")
