"""A bundle from Git on the whole product, through HTTP, kubectl and a webhook."""

import hmac
import json

import requests

from controlplane.documents.writing import to_yaml
from tests.support.objects import config_map
from tests.support.repositories import GitServer
from tests.support.stack import polled

PATH = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles/pushed"
SECRET = "what-the-git-server-signs-with"


def test_a_signed_push_reaches_the_cluster_and_the_applied_file_stays_unchanged(stack):
    with GitServer(password="the-git-password") as git:
        git.commit({"deploy/settings.yaml": to_yaml(config_map("from-git", color="blue"))})
        spec = {"url": git.origin, "username": git.username, "password": git.password, "webhookSecret": SECRET}
        stack.call("POST", "/repositories", json={"metadata": {"name": "pushed"}, "spec": spec})
        source = {"git": {"url": git.url, "path": "deploy"}, "interval": "1h"}
        kind = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle"}
        file = to_yaml(kind | {"metadata": {"name": "pushed"}, "spec": {"source": source}})

        def apply():
            return stack.kubectl("--context=controlplane", "apply", "-f", "-", text=file).stdout.split()[-1]

        assert apply() == "created"
        stack.await_ready(PATH)
        assert stack.live("configmap", "from-git")["data"] == {"color": "blue"}

        commit = git.commit({"deploy/settings.yaml": to_yaml(config_map("from-git", color="green"))})
        body = json.dumps({"repository": {"clone_url": git.url}}).encode()
        signature = {"X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"}
        answer = requests.post(f"{stack.url}/repositories/pushed/webhook", body, headers=signature, timeout=60)
        assert answer.json() == {"bundles": 1}
        polled(lambda: stack.live("configmap", "from-git")["data"] == {"color": "green"})
        ready = stack.await_ready(PATH)
        assert ready["status"]["source"]["revision"] == commit

        assert apply() == "unchanged"
        assert stack.call("GET", PATH)["metadata"]["generation"] == ready["metadata"]["generation"]
        stack.call("DELETE", "/repositories/pushed")
