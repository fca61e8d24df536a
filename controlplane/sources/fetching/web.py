"""HTTP requests that follow redirects. Each hop gets its own access, its own credentials and the rule again."""

from collections.abc import Callable, Mapping
from urllib.parse import urljoin

from controlplane.sources.access import Access, AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import credentials, limits
from controlplane.sources.fetching.connections import Response, exchange
from controlplane.sources.fetching.wording import shown_url

REDIRECTS = (301, 302, 303, 307, 308)


def request(
    url: str,
    access_for: AccessFor,
    most: int,
    *,
    method: str = "GET",
    headers: Mapping[str, str] = {},
    authorization: Callable[[str, Access], str] = lambda url, access: credentials.basic(access),
) -> Response:
    hop = url
    for _ in range(limits.MAX_REDIRECTS + 1):
        if not hop.lower().startswith(("https://", "http://")):
            raise SourceError(Reason.NOT_ALLOWED, f"{shown_url(hop)} is not an https:// or http:// URL.")
        access = access_for(hop)
        signed = {"Authorization": value} if (value := authorization(hop, access)) else {}
        response = exchange(method, hop, access, {**headers, **signed}, most)
        if response.status not in REDIRECTS or "Location" not in response.headers:
            return response
        hop = resolved(hop, response.headers["Location"])
    raise SourceError(Reason.FETCH_FAILED, f"{shown_url(url)} redirects more than {limits.MAX_REDIRECTS} times.")


def resolved(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        raise SourceError(Reason.FETCH_FAILED, f"{shown_url(base)} refers to a URL that is not valid.") from None


def body_of(response: Response, absent: str = "") -> bytes:
    """Any status but 200 is an error."""
    where = shown_url(response.url)
    match response.status:
        case 200:
            return response.body
        case 401 | 403:
            raise credentials.refused(response.url, response.access)
        case 404 | 410:
            raise credentials.failure(Reason.NOT_FOUND, absent or f"{where} was not found.", response.access)
        case 429:
            raise SourceError(Reason.FETCH_FAILED, f"{where} answered HTTP 429: it limits how often it may be asked.")
    raise SourceError(Reason.FETCH_FAILED, f"{where} answered HTTP {response.status}.")
