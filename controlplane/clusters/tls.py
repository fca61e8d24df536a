"""How a connection to an endpoint is secured."""

import ssl
import tempfile
import threading
from functools import cache
from weakref import WeakValueDictionary

from controlplane.clusters.endpoint import Endpoint

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

_in_use: WeakValueDictionary[tuple[object, ...], ssl.SSLContext] = WeakValueDictionary()
_lock = threading.Lock()


def tls_context(endpoint: Endpoint, offers_http2: bool = False) -> ssl.SSLContext:
    """One for all clients that trust and present the same. With the system's authorities, each takes a megabyte."""
    credentials = endpoint.credentials
    key = endpoint.certificate_authority, credentials.client_certificate, credentials.client_key, offers_http2
    with _lock:
        context = _in_use[key] = _in_use.get(key) or _new_context(*key)
    return context


@cache
def proxy_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def _new_context(authority: str, certificate: str, key: str, offers_http2: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As with kubectl, the given CA need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if offers_http2:
        context.set_alpn_protocols(["h2", "http/1.1"])
    if authority:
        context.load_verify_locations(cadata=authority)
    else:
        context.load_default_certs()
    if certificate:
        # OpenSSL reads keys from files only. This one is private and gone as soon as it is read.
        with tempfile.NamedTemporaryFile("w") as pem:
            pem.write(f"{certificate}\n{key}")
            pem.flush()
            context.load_cert_chain(pem.name, password="")
    return context
