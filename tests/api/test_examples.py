"""The examples of the API page, sent as they stand."""

import json
import re

import pytest
from django.db import transaction

from controlplane.administration import clusters
from controlplane.clusters.models import Cluster
from controlplane.store.revisions import OPERATOR

# These need a state that no example brings about, and must say so, not that the request is malformed.
NEEDING_A_STATE = ("/approve", "/retry", "/skip", "/undo", "/erase", "/restore")


def bodies(operation):
    content = operation.get("requestBody", {"content": {"application/json": {"example": ""}}})["content"]
    return [(content_type, media["example"]) for content_type, media in content.items()]


@pytest.fixture
def paths(api, proxy, servers):
    """With a server of ours in place of the made-up one."""
    text = api("GET", "/openapi.json").text.replace("https://server.example", proxy.endpoint.server)
    found = json.loads(text)["paths"]
    return {
        re.sub(r"{(\w+)}", lambda match, item=item: _example(item, match[1]), path): item
        for path, item in found.items()
        if "{id}" not in path
    }


def _example(item, name):
    return next(one["example"] for one in item["parameters"] if one["name"] == name)


def failures(api, paths):
    """Each collection's POST stays, and whatever else changes is taken back."""
    for path, item in paths.items():
        for method in sorted(item.keys() & {"post", "put", "patch", "delete"}):
            for content_type, body in bodies(item[method]):
                with transaction.atomic():
                    answer = api(
                        method.upper(),
                        f"{path}{'?fieldManager=me' * ('apply-patch' in content_type)}",
                        body,
                        content_type,
                    )
                    transaction.set_rollback((method, answer.status_code) != ("post", 201))
                if answer.status_code >= 300 and not (
                    answer.status_code in (404, 409) and path.endswith(NEEDING_A_STATE)
                ):
                    yield f"{method} {path} {content_type}: {answer.status_code} {answer.json()['message']}"


def test_the_examples_for_resources_work(api, paths):
    of_resources = {path: item for path, item in paths.items() if re.search(r"/apis/|/apply$|/plan$", path)}
    assert len(of_resources) > 100
    assert "\n".join(failures(api, of_resources)) == ""


def test_the_other_examples_work(api, paths):
    # The example's cluster takes its server.
    clusters.remove(OPERATOR, Cluster.objects.get(), True)
    others = {path: item for path, item in paths.items() if not re.search(r"/apis/|/(apply|plan|webhook)$", path)}
    assert {"/clusters", "/notifiers/example", "/grants"} < others.keys()
    assert "\n".join(failures(api, others)) == ""
