import io
import secrets

from django.core.management import call_command

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.endpoint import Credentials
from controlplane.documents.reading import read_documents
from reconcilers.testing import eventually

_accounts = {}


def account_for(servers, kinds):
    """Credentials with just what `controlplane rbac` prints for these kinds."""
    if tuple(kinds) not in _accounts:
        name, client = f"least-{secrets.token_hex(4)}", ClusterClient(servers.sandbox.endpoint)
        for document in read_documents(call_command("rbac", *kinds, name=name, stdout=io.StringIO())):
            client.apply(document.content)
        user = f"system:serviceaccount:kube-system:{name}"
        review = {
            "spec": {
                "user": user,
                "resourceAttributes": {"verb": "get", "resource": "namespaces", "name": "kube-system"},
            }
        }
        eventually(
            lambda: client.transport.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body=review)[
                "status"
            ]["allowed"]
        )
        path = f"/api/v1/namespaces/kube-system/serviceaccounts/{name}/token"
        _accounts[tuple(kinds)] = Credentials(
            client.transport.request("POST", path, body={"spec": {}})["status"]["token"]
        )
    return _accounts[tuple(kinds)]
