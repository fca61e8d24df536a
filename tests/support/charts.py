"""A chart repository on loopback."""

import gzip
import hashlib
import io
import tarfile

import yaml

from benchmarks.loopback import Reply, Server


def packed(name, version, files):
    """A chart's archive. It gets a Chart.yaml unless the files hold one."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in ({"Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n"} | files).items():
            content = text.encode() if isinstance(text, str) else text
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


class ChartServer(Server):
    """`files` is what it serves, by path. It can serve any other file too."""

    def __init__(self, **options):
        super().__init__(**options)
        self.url = f"{self.origin}/charts"
        self.entries = {}
        self.files = {"/charts/index.yaml": b"apiVersion: v1\nentries: {}\n"}

    def publish(self, name, version, files, **entry):
        """Returns the digest. Keywords replace fields of the index's entry."""
        archive = self.files[f"/charts/{name}-{version}.tgz"] = packed(name, version, files)
        digest = hashlib.sha256(archive).hexdigest()
        entry = {"name": name, "version": version, "digest": digest, "urls": [f"{name}-{version}.tgz"]} | entry
        self.entries[name] = [entry, *(other for other in self.entries.get(name, []) if other["version"] != version)]
        self.files["/charts/index.yaml"] = yaml.safe_dump({"apiVersion": "v1", "entries": self.entries}).encode()
        return f"sha256:{digest}"

    @property
    def downloads(self):
        return sum(request.path.endswith(".tgz") for request in self.requests)

    def answer(self, request):
        content = self.files.get(request.path.partition("?")[0])
        if content is None:
            return Reply(404)
        content = content.encode() if isinstance(content, str) else content
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        return Reply(304) if request.headers.get("if-none-match") == tag else Reply(200, content, {"ETag": tag})
