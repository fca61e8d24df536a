"""Plain files and kustomizations that are written in a test, and rendered from a real Git server."""

import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from controlplane.documents.writing import to_yaml
from controlplane.kinds.source import Source
from controlplane.sources.access import Access
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.programs.locating import path_of
from controlplane.sources.rendering.render import render
from controlplane.sources.rendering.request import Request
from tests.support.fetching import failure
from tests.support.repositories import GitServer


def manifest(name, kind="ConfigMap", metadata=None, **fields):
    return to_yaml({"apiVersion": "v1", "kind": kind, "metadata": {"name": name} | (metadata or {})} | fields)


def deployment(name="web", image="shop:1", **container):
    pod = {"containers": [{"name": "main", "image": image, **container}]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    return manifest(name, "Deployment", apiVersion="apps/v1", spec=spec)


def kustomization(**fields):
    return to_yaml(fields)


def by_name(rendered):
    return {one.content["metadata"].get("name"): one.content for one in rendered.documents}


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


class Shop:
    """One repository. Each call commits the files, and renders."""

    def __init__(self, server):
        self.server = server
        self.repository = server.repository()
        self.age_keys = {}

    def _access_for(self, url):
        if not url.startswith(f"{self.server.origin}/"):
            pytest.fail(f"{url} was asked for")
        return Access("loopback", age_key=self.age_keys.get(url, ""))

    def snapshot(self, files):
        return Fetcher(self._access_for).snapshot(self.repository.url, self.repository.commit(files))

    def __call__(self, files=None, path=".", variables=None, **source):
        if files is not None:
            self.latest = self.snapshot(files)
        source = Source.from_document({"git": {"url": self.repository.url, "path": path}, **source})
        # Only a chart asks the cluster.
        return render(
            Request(source, "app", "shop", Fetcher(self._access_for), self.latest, None, None, variables=variables)
        )

    def failure(self, *arguments, **options):
        return failure(lambda: self(*arguments, **options))

    def renders_again(self, rendered, files):
        """Whether a commit of these files changes what the render read."""
        before, self.latest = self.latest, self.snapshot(files)
        return before.fingerprint(rendered.reads) != self.latest.fingerprint(rendered.reads)


@pytest.fixture(scope="module")
def git_server():
    with GitServer() as server:
        yield server


@pytest.fixture
def shop(git_server):
    return Shop(git_server)


class AgeKey:
    def __init__(self):
        key = X25519PrivateKey.generate()
        self.secret = _bech32("age-secret-key-", key.private_bytes_raw()).upper()
        self.recipient = _bech32("age", key.public_key().public_bytes_raw())

    def encrypt(self, content, form="yaml", only=None):
        command = [path_of("sops"), "encrypt", "--age", self.recipient, "--filename-override", "file"]
        command += ["--input-type", form, "--output-type", form, *(["--encrypted-regex", only] if only else [])]
        given = content.encode() if isinstance(content, str) else content
        return subprocess.run(command, input=given, env={}, cwd="/", capture_output=True, check=True).stdout.decode()


def _bech32(prefix, key):
    number = int.from_bytes(key) << 4
    words = [number >> shift & 31 for shift in range(255, -1, -5)]
    checksum = 1
    for word in [*(ord(c) >> 5 for c in prefix), 0, *(ord(c) & 31 for c in prefix), *words, *[0] * 6]:
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ word
        for bit, generator in enumerate([0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3]):
            checksum ^= generator * (top >> bit & 1)
    words += [(checksum ^ 1) >> shift & 31 for shift in range(25, -1, -5)]
    return f"{prefix}1" + "".join("qpzry9x8gf2tvdw0s3jn54khce6mua7l"[word] for word in words)
