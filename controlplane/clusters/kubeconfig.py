"""Reduces a kubeconfig to an Endpoint, and writes one.

The client library's own loader is never used, because loading a kubeconfig can run programs.
"""

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from controlplane.clusters.bearer import is_token
from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.tls import LOOPBACK_HOSTS, tls_context
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object, dig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_UNSUPPORTED = ("auth-provider", "username", "password", "as", "proxy-url", "insecure-skip-tls-verify")
_REACHES_THE_SERVER = ("exec", "tokenFile", "certificate-authority", "client-certificate", "client-key")


class KubeconfigError(Exception):
    pass


def read_kubeconfig(path: Path, context: str | None = None) -> tuple[str, Endpoint]:
    """An operator's file: the name and endpoint of a context, by default the current one."""
    try:
        return _reduce(path.read_bytes(), context, path.absolute().parent)
    except (OSError, ValueError) as error:
        raise KubeconfigError(f"Cannot use the kubeconfig {path}: {error}") from None


def read_among(paths: Sequence[Path], context: str | None) -> tuple[str, str, Endpoint]:
    """A context's name, namespace and endpoint, from the first file that has it, as in `$KUBECONFIG`."""
    configs = {}
    for path in [path for path in paths if path.exists()] or paths:
        try:
            configs[path] = read_object(path.read_bytes())
        except (OSError, ValueError) as error:
            raise KubeconfigError(f"Cannot use the kubeconfig {path}: {error}") from None
    context = context or next(filter(None, (config.get("current-context") for config in configs.values())), None)
    found = []
    for path, config in configs.items():
        with suppress(ValueError):
            found.append((path, str(_entry(config, "context", context).get("namespace") or "")))
    path, namespace = found[0] if found else (next(iter(configs)), "")
    name, endpoint = read_kubeconfig(path, context)
    return name, namespace, endpoint


def read_upload(text: str, context: str | None) -> Endpoint:
    """Inline fields only. Raises ValueError."""
    return _reduce(text, context, None)[1]


def in_cluster() -> Endpoint:
    """The cluster that this process runs in."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST", ""), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not (host and (SERVICE_ACCOUNT / "token").exists()):
        raise KubeconfigError("This process does not run in a pod with a ServiceAccount's token.")
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    credentials = Credentials(token_file=str(SERVICE_ACCOUNT / "token"))
    return Endpoint(server, (SERVICE_ACCOUNT / "ca.crt").read_text(), credentials=credentials)


def check(endpoint: Endpoint) -> Endpoint:
    """Raises ValueError here, rather than later in a worker."""
    url = urlsplit(endpoint.server)
    is_private = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK_HOSTS)
    if (
        not (is_private and url.hostname and is_token(endpoint.server))
        or "@" in url.netloc
        or url.query
        or url.port == 0
    ):
        raise ValueError("its server must be a URL such as https://host:6443")
    try:
        for name in (url.hostname, endpoint.tls_server_name):
            name.encode("idna")
    except UnicodeError:
        raise ValueError("its host or TLS server name is not a valid name") from None
    if not is_token(endpoint.credentials.token):
        raise ValueError("its token holds spaces or characters outside ASCII")
    try:
        tls_context(endpoint)
    except (OSError, TypeError):
        raise ValueError("its CA, or its client certificate and key, are not PEM text that fits together") from None
    return endpoint


def kubeconfig_for(contexts: Mapping[str, Endpoint]) -> Object:
    """The first context is the current one."""
    config: Object = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, endpoint in contexts.items():
        authority = base64.b64encode(endpoint.certificate_authority.encode()).decode()
        cluster = {"server": endpoint.server} | ({"certificate-authority-data": authority} if authority else {})
        config["clusters"].append({"name": name, "cluster": cluster})
        config["users"].append({"name": name, "user": {"token": endpoint.credentials.token}})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return config | {"current-context": next(iter(contexts), "")}


def _reduce(source: bytes | str, context: str | None, folder: Path | None) -> tuple[str, Endpoint]:
    config = read_object(source)
    name = str(context or config.get("current-context") or "")
    if not name:
        raise ValueError("it has no current-context")
    chosen = _entry(config, "context", name)
    fields = _entry(config, "cluster", chosen.get("cluster")) | _entry(config, "user", chosen.get("user"))
    if unsupported := [key for key in _UNSUPPORTED if fields.get(key)]:
        raise ValueError(f"{', '.join(unsupported)} is not supported; give a CA, and a token or client certificate")
    if folder is None and (local := [key for key in _REACHES_THE_SERVER if fields.get(key)]):
        raise ValueError(
            f"{', '.join(local)} would run a program or read a file on the server. Give inline values "
            "(kubectl config view --flatten), or have the operator run `controlplane register_cluster` there"
        )
    server = str(_entry(config, "cluster", chosen.get("cluster")).get("server", "")).rstrip("/")
    return name, check(_endpoint(server, fields, folder or Path()))


def _entry(config: Object, section: str, name: object) -> Object:
    entries = config.get(f"{section}s")
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(found := dig(entry, section), dict) and str(entry.get("name")) == str(name):
            return found
    raise ValueError(f"it has no {section} named {str(name)[:100]!r}")


def _endpoint(server: str, fields: Object, folder: Path) -> Endpoint:
    credentials = Credentials(
        str(fields.get("token") or "").strip(),
        _pem(fields, "client-certificate", folder),
        _pem(fields, "client-key", folder),
        str(folder / str(fields["tokenFile"])) if fields.get("tokenFile") else "",
        _plugin(fields["exec"], folder) if fields.get("exec") else None,
    )
    authority = _pem(fields, "certificate-authority", folder)
    return Endpoint(server, authority, str(fields.get("tls-server-name") or ""), credentials)


def _plugin(entry: Object, folder: Path) -> Object:
    try:
        program = str(entry["command"])
        return {
            "apiVersion": str(entry["apiVersion"]),
            "command": [str(folder / program) if "/" in program else program, *map(str, entry.get("args") or [])],
            "env": {str(variable["name"]): str(variable["value"]) for variable in entry.get("env") or []},
        }
    except (KeyError, TypeError):
        raise ValueError("its exec needs apiVersion and command, and a name and value for each env") from None


def _pem(entry: Object, key: str, folder: Path) -> str:
    if inline := entry.get(f"{key}-data"):
        try:
            return base64.b64decode(str(inline)).decode("ascii")
        except ValueError:
            raise ValueError(f"{key}-data is not base64 of PEM text") from None
    return (folder / str(entry[key])).read_text() if entry.get(key) else ""
