import json

import pytest
from cryptography.fernet import Fernet
from django.conf import settings
from django.core.management import call_command

from controlplane.store.models import Revision
from reconcilers import ObjectType
from tests.support.database import dump
from tests.support.objects import (
    SECRET,
    bundle,
    cluster_bundle,
    config_map,
    definition,
    encoded,
    make,
    refused_fields,
    secret,
)

MARKER = "marker-that-must-not-leak"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def leaks(*texts):
    return [text for text in (dump(), *texts) if MARKER in text or encoded(MARKER) in text]


def value_in(resource, key="password"):
    return resource["spec"]["objects"][0]["stringData"][key]


def live_password(harness, resource):
    harness.until_ready(resource)
    return harness.cluster.get(SECRET, "s")["data"]["password"]


def test_a_value_is_sealed_and_survives_resending_and_editing(harness):
    saved = harness.apply(bundle(secret("s", password=MARKER)))
    assert value_in(saved).startswith("sealed:")
    assert harness.apply(bundle(secret("s", password=MARKER))) == saved
    saved["spec"]["objects"][0]["stringData"]["user"] = "app"
    edited = harness.apply(saved)
    assert value_in(edited) == value_in(saved)
    assert live_password(harness, edited) == encoded(MARKER)
    assert not leaks()


def test_rollback_and_restore_bring_the_value_back_and_diffs_name_the_key(harness, api):
    path = f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles/app"
    harness.apply(bundle(secret("s", password=MARKER, user="app")))
    resource = harness.apply(bundle(secret("s", password="another", user="app")))
    revisions = api("GET", f"{path}/revisions")
    assert [change["field"] for change in revisions.json()["items"][0]["diff"]] == [
        "spec.objects[Secret/s].stringData.password"
    ]
    harness.act("rollback", resource, 1)
    assert live_password(harness, resource) == encoded(MARKER)

    assert api("POST", f"{path}/restore").status_code == 409
    harness.act("delete", resource)
    harness.until(lambda: harness.get(resource) is None)
    restored = api("POST", f"{path}/restore")
    assert live_password(harness, restored.json()) == encoded(MARKER)
    assert not leaks(revisions.text, restored.text)


@pytest.mark.parametrize("elsewhere", [{"name": "other"}, {"metadata": {"namespace": "default"}}])
def test_a_reference_is_of_no_use_to_another_resource(harness, elsewhere):
    reference = value_in(harness.apply(bundle(secret("s", password=MARKER))))
    stolen = bundle(secret("s", password=reference), **elsewhere)
    assert "another resource" in refused_fields(lambda: harness.apply(stolen))["spec.objects[0].stringData.password"]


def test_copies_in_annotations_are_sealed_too(harness):
    inner = secret("s", password=MARKER)
    inner["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(inner), "copy": f"the password is {MARKER}"}
    whole = bundle(inner)
    whole["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(whole), "kubernetes.io/change-cause": f"set {MARKER}"}
    saved = harness.apply(whole)
    assert value_in(json.loads(saved["metadata"]["annotations"][LAST_APPLIED])) == value_in(saved)
    harness.apply(whole)
    harness.apply(saved)
    assert Revision.objects.filter(kind="Bundle").count() == 1
    harness.until_ready(saved)
    assert harness.cluster.get(SECRET, "s")["metadata"]["annotations"]["copy"] == f"the password is {MARKER}"
    assert not leaks()


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"stringData": {"password": MARKER, "pin": 1234}}, "stringData.pin"),
        ({"data": {"password": MARKER}}, "data.password"),
        ({"stringdata": {"password": MARKER}}, "stringdata"),
        ({"stringData": [MARKER]}, "stringData"),
    ],
)
def test_a_refused_secret_is_named_by_its_key_alone(harness, api, caplog, fields, named):
    answer = api("POST", "/clusters/sandbox/apply", bundle(make(SECRET, "s", **fields)))
    assert [cause["field"] for cause in answer.json()["details"]["causes"]] == [f"spec.objects[0].{named}"]
    assert not leaks(answer.text, caplog.text)


def test_after_a_rotation_the_old_key_can_go(harness, monkeypatch):
    resource = harness.apply(bundle(secret("s", password=MARKER)))
    old, new = settings.ENCRYPTION_KEYS, Fernet.generate_key().decode()
    monkeypatch.setattr(settings, "ENCRYPTION_KEYS", [new, *old])
    call_command("rotate_keys")
    try:
        monkeypatch.setattr(settings, "ENCRYPTION_KEYS", [new])
        assert live_password(harness, resource) == encoded(MARKER)
        assert harness.apply(bundle(secret("s", password=MARKER)))["metadata"]["generation"] == 1
    finally:
        monkeypatch.setattr(settings, "ENCRYPTION_KEYS", [*old, new])
        call_command("rotate_keys")


def test_a_plan_cannot_be_made_to_show_a_sealed_value(harness):
    def with_url(password):
        return bundle(
            secret("s", password=password), config_map("c", {"annotations": {"url": f"pg://u:{password}@db"}})
        )

    saved = harness.until_ready(harness.apply(with_url(MARKER)))
    [plan] = harness.plan(with_url("the-next-password"))
    assert len(plan["changes"]) == 2
    assert not leaks(json.dumps(plan))
    moved = bundle(config_map("c", {"annotations": {"password": value_in(saved)}}))
    assert list(refused_fields(lambda: harness.plan(moved))) == ["spec.objects[0].metadata.annotations.password"]


def test_an_earlier_value_stays_secret_in_annotations_and_reasons(harness):
    resource = harness.apply(bundle(secret("s", password=MARKER)))
    notes = {"note": f"it was {MARKER}", LAST_APPLIED: json.dumps(secret("s", password=MARKER))}
    harness.apply(bundle(secret("s", password="another"), metadata={"annotations": notes}))
    harness.apply(
        bundle(
            secret("s"),
            metadata={"annotations": {LAST_APPLIED: '{"kind": "Bundle", "a": ' + "[" * 300 + "]" * 300 + "}"}},
        )
    )
    harness.act("pause", resource, f"{MARKER} leaked")
    assert not leaks()


@pytest.mark.parametrize(
    ("value", "copy"), [("p&ss<word>-123", r"p\u0026ss\u003cword\u003e-123"), ("hunter2", "hunter2")]
)
def test_a_secrets_own_annotation_is_sealed_however_it_spells_the_value(harness, value, copy):
    saved = harness.apply(
        bundle(secret("s", {"annotations": {"original": f'{{"password":"{copy}"}}'}}, password=value))
    )
    assert saved["spec"]["objects"][0]["metadata"]["annotations"]["original"].startswith("sealed:")


def test_a_child_that_quotes_a_secret_even_an_old_one_does_not_leak_it(harness):
    group = f"{harness.namespace}.example"
    gadget = ObjectType(f"{group}/v1", "Gadget")
    harness.cluster.install_definition(definition(group))
    for password in (MARKER, "the-next-one"):
        objects = secret("s", password=password), make(gadget, "g")
        app = harness.until_ready(harness.apply(cluster_bundle(*objects, namespace=harness.namespace)))
    condition = {"type": "Ready", "status": "False", "message": f"cannot connect with {MARKER}"}
    harness.cluster.patch(gadget, "g", {"status": {"conditions": [condition]}})
    harness.until(lambda: "cannot connect with [redacted]" in harness.condition(app)["message"])
    assert not leaks(json.dumps(harness.children(app)))
    harness.act("reconcile", app)
    harness.run_pass(app)
    assert not leaks(json.dumps(harness.children(app)))
