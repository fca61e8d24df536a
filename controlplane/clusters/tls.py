"""How a connection to an endpoint is secured."""

import ssl
import tempfile

from controlplane.clusters.endpoint import Endpoint

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As with kubectl, the given CA need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if endpoint.certificate_authority:
        context.load_verify_locations(cadata=endpoint.certificate_authority)
    else:
        context.load_default_certs()
    if endpoint.credentials.client_certificate:
        # OpenSSL reads keys from files only. This one is private and gone as soon as it is read.
        with tempfile.NamedTemporaryFile("w") as pem:
            pem.write(f"{endpoint.credentials.client_certificate}\n{endpoint.credentials.client_key}")
            pem.flush()
            context.load_cert_chain(pem.name, password="")
    return context
