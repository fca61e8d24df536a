"""Requests to an OCI registry for one name, signed in as the registry asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlencode

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.sources.access import Access, AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import credentials, limits, web
from controlplane.sources.fetching.addresses import route_to
from controlplane.sources.fetching.connections import NoTlsError, Response
from controlplane.sources.fetching.wording import shown_url

_URL = re.compile(r"oci://([^/?#]+)((?:/[A-Za-z0-9][\w.-]*)*)/*", re.ASCII)
_PARAMETER = re.compile(r'\b(\w++)=(?:"([^"]*+)"|([^\s,]*+))')
_DOCKER_HUB = {"docker.io": "registry-1.docker.io", "index.docker.io": "registry-1.docker.io"}


@dataclass
class _Session:
    authorization: str = field(default="", repr=False)


@lru_cache(maxsize=1024)
def _session(url: str, access: Access) -> _Session:
    """A token outlasts a look, which spares most polls two requests."""
    return _Session()


def json_of(content: bytes, url: str) -> Object:
    try:
        return read_object(content)
    except UnreadableError:
        raise SourceError(Reason.FETCH_FAILED, f"{shown_url(url)} does not answer like an OCI registry.") from None


class RegistryClient:
    def __init__(self, url: str, access_for: AccessFor) -> None:
        self.url = url
        self.access = access_for(url)
        self._access_for = access_for
        match = _URL.fullmatch(url)
        if match is None:
            raise SourceError(Reason.NOT_FOUND, f"{shown_url(url)} must look like oci://host/path, with no tag.")
        self._host, self._name = _DOCKER_HUB.get(match[1], match[1]), match[2].lstrip("/")
        self._scheme = "https"
        self._session = _session(url, self.access)

    @property
    def _origin(self) -> str:
        return f"{self._scheme}://{self._host}"

    def request(self, path: str, most: int, method: str = "GET", headers: Mapping[str, str] = {}) -> Response:
        """The path is relative to the name, or absolute. A refusal of the credentials is an error."""
        url = web.resolved(f"{self._origin}/v2/{self._name}/", path)
        try:
            response = self._send(url, most, method, headers)
        except NoTlsError:
            if self._scheme == "http" or not self._may_be_plain():
                raise SourceError(
                    Reason.NOT_ALLOWED,
                    f"{shown_url(self.url)} does not speak HTTPS. To allow plain HTTP, a superuser registers "
                    f"http://{self._host} under /repositories as well.",
                ) from None
            self._scheme = "http"
            return self.request(path, most, method, headers)
        if response.status in (400, 403) and self._session.authorization:
            # Not every registry answers an expired token with a new challenge.
            self._session.authorization = ""
            response = self._send(url, most, method, headers)
        if response.status == 401 and self._is_own(response.url):
            # The bare endpoint is asked as `helm registry login` does, since the name may be only a prefix.
            scope = "" if path == "/v2/" else f"repository:{self._name}:pull"
            self._session.authorization = self._sign_in(response.headers.get("WWW-Authenticate", ""), scope)
            response = self._send(url, most, method, headers)
        if response.status in (401, 403) and self._is_own(response.url):
            self._session.authorization = ""
            raise credentials.refused(self.url, self.access)
        return response

    def _send(self, url: str, most: int, method: str, headers: Mapping[str, str]) -> Response:
        def authorization(hop: str, access: Access) -> str:
            if self._is_own(hop):
                return self._session.authorization
            return "" if self._is_same_origin(hop) else credentials.basic(access)

        return web.request(url, self._hop_access, most, method=method, headers=headers, authorization=authorization)

    def _is_same_origin(self, url: str) -> bool:
        return url.startswith(f"{self._origin}/")

    def _is_own(self, url: str) -> bool:
        return url == f"{self._origin}/v2/" or url.startswith(f"{self._origin}/v2/{self._name}/")

    def _hop_access(self, url: str) -> Access:
        """A registry is registered as oci://, which covers none of the URLs on its own host and port."""
        return self.access if self._is_same_origin(url) else self._access_for(url)

    def _may_be_plain(self) -> bool:
        """Anyone on the way could fake a lack of TLS. So there must be no way, or a superuser's word."""
        if not self.access.repository or self.access.certificate_authority:
            return False
        route = route_to(f"{self._origin}/", self.access)
        if not route.proxy and all(ip_address(address).is_loopback for address in route.addresses):
            return True
        try:
            return bool(self._access_for(f"http://{self._host}/{self._name}").repository)
        except SourceError:
            return False

    def _sign_in(self, challenge: str, scope: str) -> str:
        own = credentials.basic(self.access)
        if not challenge.lower().startswith("bearer "):
            return own
        found = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(challenge)}
        realm = found.get("realm", "")
        if not realm.startswith(("https://", f"{self._scheme}://")):
            raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(self.url)} names a token service that is not HTTPS.")
        query = urlencode({key: value for key, value in (("service", found.get("service")), ("scope", scope)) if value})
        url = f"{realm}{'&' if '?' in realm else '?'}{query}"

        def hop_access(hop: str) -> Access:
            # The token goes to the registry, so a stranger's must not get one from a registered address.
            access = self._hop_access(hop)
            return access if self.access.repository else Access()

        response = web.request(url, hop_access, limits.MIB, authorization=lambda hop, _: own if hop == url else "")
        if response.status in (401, 403):
            raise credentials.refused(self.url, self.access)
        answer = json_of(web.body_of(response), url)
        token = answer.get("token") or answer.get("access_token")
        if not (isinstance(token, str) and re.fullmatch(r"[!-~]+", token)):
            raise SourceError(Reason.FETCH_FAILED, f"{shown_url(url)} gave no token.")
        return f"Bearer {token}"
