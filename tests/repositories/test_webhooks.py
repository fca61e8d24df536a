import base64
import hmac
import json
from urllib.parse import urlencode

import pytest
from django.test import Client

from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.repositories import pushes, signatures
from controlplane.store.models import Subscription
from tests.repositories.samples import repository

SECRET = "signing-wörds"
PUSH = json.dumps({"repository": {"full_name": "Team/Shop"}, "head_commit": {"message": "a+b & c"}}).encode()
URLS = {
    "shop": "https://git.example/team/shop.git",
    "billing": "https://git.example/team/billing",
    "other": "https://git.example/other/team/shop.git",
}


def hex_mac(secret, body):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def standard(key, body):
    signature = base64.b64encode(hmac.digest(key, b"7.1700000000." + body, "sha256")).decode()
    return {"Webhook-Id": "7", "Webhook-Timestamp": "1700000000", "Webhook-Signature": f"v1,b2xk v1,{signature}"}


SENDERS = {
    "github": lambda secret, body: {"X-Hub-Signature-256": f"sha256={hex_mac(secret, body)}", "X-Hub-Signature": "x"},
    "bitbucket": lambda secret, body: {"X-Hub-Signature": f"sha256={hex_mac(secret, body)}"},
    "gitea": lambda secret, body: {"X-Gitea-Signature": hex_mac(secret, body)},
    "forgejo": lambda secret, body: {"X-Forgejo-Signature": hex_mac(secret, body)},
    "gitlab-token": lambda secret, body: {"X-Gitlab-Token": secret.encode().decode("latin-1")},
    "gitlab-signed": lambda secret, body: standard(secret.encode(), body),
}


@pytest.mark.parametrize("sender", SENDERS)
def test_a_signature_needs_the_secret_and_the_very_body(sender):
    sign = SENDERS[sender]
    assert signatures.is_signed(SECRET, sign(SECRET, PUSH), PUSH)
    assert signatures.is_signed(SECRET, sign(SECRET, PUSH), PUSH + b" ") == (sender == "gitlab-token")
    assert not signatures.is_signed(SECRET, sign("another", PUSH), PUSH)
    assert not signatures.is_signed(SECRET, dict.fromkeys(sign(SECRET, PUSH), "é☃"), PUSH)
    assert not signatures.is_signed("", sign("", PUSH), PUSH)


def test_gitlabs_signing_token_holds_its_key_in_base64():
    key = bytes(range(32))
    assert signatures.is_signed(f"whsec_{base64.b64encode(key).decode()}", standard(key, PUSH), PUSH)


@pytest.mark.parametrize(
    "payload",
    [
        {"repository": {"full_name": "team/shop"}},
        {"project": {"path_with_namespace": "team/shop"}},
        {"repository": {"clone_url": "http://localhost:3000/team/shop.git", "ssh_url": "not a URL"}},
        {"repository": {"git_ssh_url": "git@inner.example:team/shop.git", "html_url": "https://inner.example"}},
        {"repository": {"slug": "shop", "project": {"key": "TEAM"}}},
    ],
)
def test_a_payload_names_its_repository_by_path(payload):
    text = json.dumps(payload)
    for body in (text, urlencode({"payload": text})):
        assert pushes.pushed_paths(body.encode()) == {"team/shop"}
    assert pushes.is_among("https://git.example/scm/Team/shop.git", {"team/shop"})
    assert not pushes.is_among("https://git.example/my-team/shop.git", {"team/shop"})


@pytest.mark.parametrize("body", [b"", b"[1]", b"{", b"\xff\xfe\x00", b"payload=%FF", b'{"repository": [1]}'])
def test_an_odd_payload_names_nothing(body):
    assert pushes.pushed_paths(body) == set()


@pytest.fixture
def polled(harness, api):
    """The bundles that fell due since it was last asked."""
    api("POST", "/repositories", repository(webhookSecret=SECRET))
    api("POST", "/repositories", repository("unsigned", "https://git.example"))
    for name, url in URLS.items():
        spec = {"source": {"git": {"url": url}}}
        harness.apply(
            {"apiVersion": "controlplane.internal/v1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec}
        )

    def since():
        names = set(Subscription.objects.exclude(due_at=None).values_list("resource__name", flat=True))
        Subscription.objects.update(due_at=None)
        return names

    assert since() == set(URLS)
    return since


def deliver(body, headers, name="team", content_type="application/json", **environ):
    client = Client(enforce_csrf_checks=True, headers={"host": "localhost"})
    return client.generic("POST", f"/repositories/{name}/webhook", body, content_type, headers=headers, **environ)


def test_a_push_polls_its_repositorys_bundles_or_else_all_under_the_prefix(polled):
    for sign in SENDERS.values():
        assert (deliver(PUSH, sign(SECRET, PUSH)).json(), polled()) == ({"bundles": 1}, {"shop"})
    sign, form = SENDERS["github"], urlencode({"payload": PUSH}).encode()
    assert deliver(form, sign(SECRET, form), content_type="application/x-www-form-urlencoded").status_code == 200
    assert polled() == {"shop"}
    for body in (b"{}", b"not JSON", b'{"repository": {"full_name": "team/renamed"}}'):
        assert (deliver(body, sign(SECRET, body)).json(), polled()) == ({"bundles": 2}, {"shop", "billing"})
    for ping in ({"X-GitHub-Event": "ping"}, {"X-Event-Key": "diagnostics:ping"}):
        assert (deliver(PUSH, sign(SECRET, PUSH) | ping).status_code, polled()) == (200, set())


def test_refusals_are_alike_and_poll_nothing(polled):
    sign = SENDERS["github"]
    answers = [
        deliver(PUSH, {}),
        deliver(PUSH, {"X-GitHub-Event": "ping"}),
        deliver(PUSH, sign("another", PUSH)),
        deliver(PUSH, sign("", PUSH), "unsigned"),
        deliver(PUSH, sign(SECRET, PUSH), "unknown"),
    ]
    assert {(answer.status_code, answer.text) for answer in answers} == {(401, answers[0].text)}
    assert deliver(PUSH, sign(SECRET, PUSH), CONTENT_LENGTH=str(MAX_BODY_BYTES + 1)).status_code == 413
    assert polled() == set()


def test_a_change_to_a_repository_polls_its_old_and_new_prefix(api, polled):
    api("POST", "/repositories", repository("one", URLS["billing"]))
    assert polled() == {"billing"}
    for expected in ({"billing", "other"}, set()):
        api("PUT", "/repositories/one", repository("one", "https://git.example/other"))
        assert polled() == expected
    api("DELETE", "/repositories/one")
    assert polled() == {"other"}
