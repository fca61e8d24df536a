"""Reduces an operator's kubeconfig file to an Endpoint.

The client library's own loader is never used, because loading a kubeconfig can run programs.
"""

import base64
import re
from pathlib import Path
from urllib.parse import urlsplit

from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.transport import tls_context
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object, dig

_UNSUPPORTED = ("exec", "auth-provider", "username", "as", "proxy-url", "insecure-skip-tls-verify")


class KubeconfigError(Exception):
    pass


def read_kubeconfig(path: Path, context: str | None = None) -> tuple[str, Endpoint]:
    """The name and endpoint of a context, by default the current one."""
    try:
        config = read_object(path.read_bytes())
        name = str(context or config.get("current-context") or "")
        if not name:
            raise ValueError("it has no current-context")
        chosen = _entry(config, "context", name)
        cluster = _entry(config, "cluster", chosen.get("cluster"))
        return name, _endpoint(cluster, _entry(config, "user", chosen.get("user")), path.parent)
    except (OSError, ValueError) as error:
        raise KubeconfigError(f"Cannot use the kubeconfig {path}: {error}") from None


def _entry(config: Object, section: str, name: object) -> Object:
    entries = config.get(f"{section}s")
    for entry in entries if isinstance(entries, list) else []:
        if str(dig(entry, "name")) == str(name) and isinstance(found := entry.get(section), dict):
            return found
    raise ValueError(f"it has no {section} named {name!r}")


def _endpoint(cluster: Object, user: Object, folder: Path) -> Endpoint:
    if unsupported := [key for key in _UNSUPPORTED if cluster.get(key) or user.get(key)]:
        raise ValueError(f"{', '.join(unsupported)} is not supported; give a CA, and a token or client certificate")
    server = str(cluster.get("server", "")).rstrip("/")
    url = urlsplit(server)
    if url.scheme not in ("https", "http") or not url.hostname or url.username or url.port == 0:
        raise ValueError("its server must be a URL such as https://host:6443")
    token = (folder / str(user["tokenFile"])).read_text() if user.get("tokenFile") else user.get("token")
    token = str(token or "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("its token holds spaces or characters outside ASCII")
    endpoint = Endpoint(
        server,
        _pem(cluster, "certificate-authority", folder),
        str(cluster.get("tls-server-name") or ""),
        Credentials(token, _pem(user, "client-certificate", folder), _pem(user, "client-key", folder)),
    )
    # A broken certificate or key should fail here, not later in a worker.
    tls_context(endpoint)
    return endpoint


def _pem(entry: Object, key: str, folder: Path) -> str:
    if inline := entry.get(f"{key}-data"):
        try:
            return base64.b64decode(str(inline)).decode("ascii")
        except ValueError:
            raise ValueError(f"{key}-data is not base64 of PEM text") from None
    return (folder / str(entry[key])).read_text() if entry.get(key) else ""
