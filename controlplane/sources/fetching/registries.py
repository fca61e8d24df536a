"""Charts in OCI registries. A URL here ends with the chart's name."""

import re
import time
from typing import Any

from controlplane.documents.values import Object, dig
from controlplane.sources.access import AccessFor
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import cache, charts, limits, trails, versions, web
from controlplane.sources.fetching.registry_client import RegistryClient, json_of
from controlplane.sources.fetching.wording import shown, shown_url

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_TAG = re.compile(r"\w[\w.+-]{0,127}", re.ASCII)
_NEXT_PAGE = re.compile(r'<(?:https?://[^/<>]*+)?([^<>]*+)>\s*+;\s*+rel="?next')
_ACCEPT = {"Accept": "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json"}
# The second is from before Helm 3.7.
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_MAX_MANIFEST_BYTES = 4 * limits.MIB


def resolve(url: str, constraint: str, access_for: AccessFor) -> tuple[str, str]:
    """The version, and the digest of its manifest."""
    client = RegistryClient(url, access_for)
    if "sha256:" in constraint:
        return _pinned(url, constraint, access_for)
    is_tag = _TAG.fullmatch(constraint) and (versions.is_whole(constraint) or not versions.is_range(constraint))
    if is_tag and (digest := _digest_of_tag(client, constraint)):
        return constraint.replace("_", "+"), digest
    if is_tag and not versions.is_range(constraint):
        raise SourceError(Reason.NOT_FOUND, f"{shown_url(url)} has no tag {constraint}.")
    # Other tags, such as 1.2 or a date, are not versions.
    known = [version for tag in _tags(client) if versions.is_whole(version := tag.replace("_", "+"))]
    version = versions.chosen(known, constraint, url.rpartition("/")[2])
    if digest := _digest_of_tag(client, version):
        return version, digest
    raise SourceError(Reason.NOT_FOUND, f"{shown_url(url)} lists {shown(version)}, but holds no chart under that tag.")


def archive(url: str, digest: str, access_for: AccessFor) -> bytes:
    layers = _manifest(url, digest, access_for).get("layers")
    for layer in layers if isinstance(layers, list) else []:
        if dig(layer, "mediaType") in _CHART_LAYERS:
            return _content(url, "blobs", dig(layer, "digest"), limits.MAX_ARCHIVE_BYTES, access_for)
    raise SourceError(Reason.RENDER_FAILED, f"{shown_url(url)} holds an image or another artifact, not a Helm chart.")


def check(url: str, access_for: AccessFor) -> str:
    client = RegistryClient(url.rstrip("/"), access_for)
    web.body_of(client.request("/v2/", limits.MIB), f"{shown_url(url)} is not an OCI registry.")
    return "The registry answers, and lets us in."


def _pinned(url: str, constraint: str, access_for: AccessFor) -> tuple[str, str]:
    """The digest decides, wherever the tag has moved."""
    stated, _, digest = constraint.rpartition("@")
    if not _DIGEST.fullmatch(digest):
        raise SourceError(Reason.NOT_FOUND, f"{shown(digest)} is not a digest: sha256: and 64 hexadecimal digits.")
    config = dig(_manifest(url, digest, access_for), "config", "digest")
    version = json_of(_content(url, "blobs", config, _MAX_MANIFEST_BYTES, access_for), url).get("version")
    if not isinstance(version, str):
        raise SourceError(Reason.RENDER_FAILED, f"{shown_url(url)}@{digest} is not a Helm chart.")
    if versions.is_whole(stated) and not versions.satisfies(version, stated):
        raise SourceError(Reason.NOT_FOUND, f"That digest is of version {shown(version)}, not {shown(stated)}.")
    return shown(version), digest


def _tags(client: RegistryClient) -> list[str]:
    tags: list[str] = []
    page, deadline = "tags/list", time.monotonic() + limits.DOWNLOAD_SECONDS
    while time.monotonic() < deadline:
        response = client.request(page, 16 * limits.MIB)
        listed = json_of(web.body_of(response, f"There is no chart {shown_url(client.url)}."), client.url).get("tags")
        tags += [tag for tag in listed if isinstance(tag, str)] if isinstance(listed, list) else []
        if len(tags) > limits.MAX_TAGS:
            raise limits.too_many(shown_url(client.url), limits.MAX_TAGS, "tags")
        # Without its host: behind a proxy, a registry may not know its own.
        following = _NEXT_PAGE.search(response.headers.get("Link", ""))
        if not (following and listed):
            return tags
        page = f"tags/list{following[1]}" if following[1].startswith("?") else following[1]
    raise limits.too_slow(f"Listing the tags of {shown_url(client.url)}", limits.DOWNLOAD_SECONDS)


def _digest_of_tag(client: RegistryClient, version: str) -> str | None:
    path = f"manifests/{version.replace('+', '_')}"
    # Docker Hub counts a GET as a pull, but not a HEAD.
    response = client.request(path, _MAX_MANIFEST_BYTES, "HEAD", _ACCEPT)
    if response.status == 404:
        return None
    if response.status == 200 and _DIGEST.fullmatch(digest := response.headers.get("Docker-Content-Digest", "")):
        return digest
    return charts.digest_of(web.body_of(client.request(path, _MAX_MANIFEST_BYTES, "GET", _ACCEPT)))


def _manifest(url: str, digest: str, access_for: AccessFor) -> Object:
    return json_of(_content(url, "manifests", digest, _MAX_MANIFEST_BYTES, access_for), url)


def _content(url: str, kind: str, digest: Any, most: int, access_for: AccessFor) -> bytes:
    if not (isinstance(digest, str) and _DIGEST.fullmatch(digest)):
        raise SourceError(Reason.RENDER_FAILED, f"{shown_url(url)} holds something other than a Helm chart.")

    def load(access_for: AccessFor) -> bytes:
        headers = _ACCEPT if kind == "manifests" else {}
        response = RegistryClient(url, access_for).request(f"{kind}/{digest}", most, "GET", headers)
        content = web.body_of(response, f"{shown_url(url)} has no {digest}.")
        return charts.verified(content, digest, f"What {shown_url(url)} sent")

    return trails.kept(cache.place(url, access_for(url), digest), access_for, load)
