"""A real OCI registry on loopback: Debian's docker-registry."""

import hashlib
import json

import urllib3

from controlplane.sources.access import Access
from controlplane.stack.certificates import issue
from controlplane.stack.home import LOOPBACK, Home
from tests.support.charts import packed
from tests.support.daemons import Daemon

PASSWORD = "open-sesame"
_BCRYPT_OF_PASSWORD = "$2b$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G"
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


class Registry(Daemon):
    """With `private`, it asks for `username` and `password`."""

    def __init__(self, *, tls=False, private=False):
        super().__init__("docker-registry")
        address = f"{LOOPBACK}:{self.port}"
        self.url = f"oci://{address}/charts"
        self.origin = f"{'https' if tls else 'http'}://{address}"
        self.username, self.password = ("reader", PASSWORD) if private else ("", "")
        issued = issue(Home(self.folder), "server") if tls else None
        self.certificate_authority = issued.authority.read_text() if tls else ""
        self.access = Access("loopback", self.username, self.password, certificate_authority=self.certificate_authority)
        storage = {"filesystem": {"rootdirectory": str(self.folder / "data")}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": address}}
        if tls:
            config["http"]["tls"] = {"certificate": str(issued.certificate), "key": str(issued.key)}
        if private:
            (self.folder / "htpasswd").write_text(f"reader:{_BCRYPT_OF_PASSWORD}\n")
            config["auth"] = {"htpasswd": {"realm": "loopback", "path": str(self.folder / "htpasswd")}}
        (self.folder / "config.yml").write_text(json.dumps(config))
        self.arguments = ["serve", self.folder / "config.yml"]
        self._http = urllib3.PoolManager(ca_certs=issued and str(issued.authority))
        self.start()

    def access_for(self, url):
        return self.access if f"{url}/".startswith(f"{self.url}/") else Access()

    def publish(self, name, version, files, *, tag=None, layer_type=_CHART):
        """Returns the manifest's digest."""
        base = f"{self.origin}/v2/charts/{name}"
        metadata = json.dumps({"apiVersion": "v2", "name": name, "version": version}).encode()
        config = self._upload(base, "application/vnd.cncf.helm.config.v1+json", metadata)
        layer = self._upload(base, layer_type, packed(name, version, files))
        manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}).encode()
        url = f"{base}/manifests/{tag or version.replace('+', '_')}"
        return self._send("PUT", url, manifest, _MANIFEST).headers["Docker-Content-Digest"]

    def _upload(self, base, media_type, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        place = self._send("POST", f"{base}/blobs/uploads/").headers["Location"]
        self._send("PUT", f"{place}&digest={digest}", content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def _send(self, method, url, body=b"", content_type="application/octet-stream"):
        headers = urllib3.make_headers(basic_auth=f"{self.username}:{self.password}") | {"Content-Type": content_type}
        response = self._http.request(method, url, body=body, headers=headers)
        assert response.status < 300, response.data
        return response
