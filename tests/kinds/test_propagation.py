import pytest

from controlplane.store.models import Work
from reconcilers import ObjectType
from reconcilers.testing import eventually
from tests.support.objects import CONFIG_MAP, config_map, encoded, make, reasons_of, refused_fields

pytestmark = pytest.mark.least_rbac("ConfigMapPropagation")

PROPAGATION = ObjectType("configs.internal.knative.dev/v1alpha1", "ConfigMapPropagation")
ROLE = "knative.dev/config-propagation"
COPY = "eventing-logging"


@pytest.fixture
def source(harness, monkeypatch):
    name = f"{harness.namespace}-source"
    harness.create_namespace(name)
    monkeypatch.setenv("PROPAGATION_SOURCE_NAMESPACES", f"other, {name}")
    return name


def original(name, source, **data):
    return config_map(name, {"namespace": source, "labels": {ROLE: "original", "group": "a"}}, **data)


def propagation(source, name="eventing", **labels):
    return make(
        PROPAGATION, name, spec={"originalNamespace": source, "selector": {"matchLabels": labels or {"group": "a"}}}
    )


@pytest.fixture
def copied(harness, source):
    harness.cluster.create(original("logging", source, level="info"))
    resource = harness.until_ready(harness.apply(propagation(source)))
    harness.settle()
    return resource


def entries(harness, resource):
    return {entry["name"]: entry for entry in harness.get(resource)["status"]["copyConfigmaps"]}


def test_only_labelled_originals_that_match_are_copied(harness, source, copied):
    harness.cluster.create(config_map("private", {"namespace": source, "labels": {"group": "a", ROLE: "other"}}))
    harness.until_ready(harness.apply(propagation(source, "greedy", **{ROLE: "other"})))
    harness.run_pass(copied)
    [copy] = harness.cluster.find(CONFIG_MAP)
    assert (copy["metadata"]["name"], copy["data"]) == (COPY, {"level": "info"})
    assert copy["metadata"]["labels"]["knative.dev/config-original"] == f"{source}-logging"
    version = harness.cluster.get(CONFIG_MAP, "logging", source)["metadata"]["resourceVersion"]
    assert entries(harness, copied)[COPY] == {
        "name": COPY,
        "source": f"{source}/logging",
        "operation": "Copy",
        "ready": "True",
        "reason": "",
        "resourceVersionFromSource": version,
    }
    assert harness.condition(copied, "Propagated")["status"] == "True"


def test_a_copy_ends_up_equal_to_its_original(harness, source, copied):
    harness.cluster.patch(CONFIG_MAP, COPY, {"data": {"level": "debug", "extra": "x"}})
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"level": "info"})
    harness.cluster.patch(CONFIG_MAP, "logging", {"data": {"level": None, "format": "json"}}, source)
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"format": "json"})


@pytest.mark.parametrize("label", [ROLE, "group", None])
def test_a_copy_goes_with_its_original(harness, source, copied, label):
    if label:
        harness.cluster.patch(CONFIG_MAP, "logging", {"metadata": {"labels": {label: None}}}, source)
    else:
        harness.cluster.delete(CONFIG_MAP, "logging", source)
    # Exactly the pass that the change brings: the next one has nothing left to report.
    eventually(lambda: Work.objects.get().triggers)
    harness.run_pass(copied)
    assert harness.cluster.get(CONFIG_MAP, COPY) is None
    assert entries(harness, copied)[COPY]["operation"] == "Delete"


def test_a_copy_is_taken_over_and_handed_back_by_its_label(harness, copied):
    def set_role(role, **data):
        harness.cluster.patch(CONFIG_MAP, COPY, {"metadata": {"labels": {ROLE: role}}, "data": data})

    set_role(None, level="mine")
    harness.until(lambda: entries(harness, copied)[COPY]["operation"] == "Stop")
    assert (harness.condition(copied)["status"], harness.children(copied)) == ("True", [])
    assert harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"level": "mine"}

    set_role("copy", extra="x")
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"level": "info"})

    # Deleted before any pass has seen the take-over.
    set_role(None, level="mine")
    harness.act("delete", copied)
    harness.until(lambda: harness.get(copied) is None)
    assert harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"level": "mine"}


def test_deletion_removes_the_copies(harness, copied):
    harness.act("delete", copied)
    harness.until(lambda: harness.get(copied) is None)
    assert harness.cluster.find(CONFIG_MAP) == []


def test_a_copy_that_cannot_be_written_stops_no_other(harness, source):
    harness.cluster.create(original("c", source, of="c"))
    harness.until_ready(harness.apply(propagation(source, "a-b")))
    harness.cluster.create(original("b-c", source, of="b-c"))
    second = harness.apply(propagation(source, "a"))
    harness.settle()
    found = entries(harness, second)
    assert (found["a-c"]["ready"], found["a-b-c"]["ready"]) == ("True", "False")
    assert "is owned by ConfigMapPropagation" in found["a-b-c"]["reason"]
    assert harness.cluster.get(CONFIG_MAP, "a-b-c")["data"] == {"of": "c"}
    assert {harness.condition(second, name)["reason"] for name in ("Ready", "Propagated")} == {"PropagationFailed"}
    assert "ConfigMapPropagationPropagateSingleConfigMapFailed" in reasons_of(harness.events(second))


def test_binary_data_and_long_names_are_copied_whole_and_once(harness, source, proxy):
    for length in (70, 253):
        harness.cluster.create(original("x" * length, source) | {"binaryData": {"blob": encoded("\0\1")}})
    resource = harness.until_ready(harness.apply(propagation(source)))
    assert [copy["binaryData"] for copy in harness.cluster.find(CONFIG_MAP)] == [{"blob": encoded("\0\1")}] * 2
    harness.run_pass(resource)
    assert len(proxy.writes) == 2
    assert [event["count"] for event in harness.events(resource)] == [1, 1]


def test_only_allowed_namespaces_are_read(harness, source, copied, monkeypatch):
    assert list(refused_fields(lambda: harness.apply(propagation("kube-system", "spy")))) == ["spec.originalNamespace"]
    assert refused_fields(lambda: harness.apply(propagation("other", b="c"))).keys() == {
        "spec.originalNamespace",
        "spec.selector",
    }
    expressions = {"spec": {"selector": {"matchExpressions": []}}}
    assert list(refused_fields(lambda: harness.act("patch", copied, expressions))) == ["spec.selector.matchExpressions"]

    monkeypatch.setenv("PROPAGATION_SOURCE_NAMESPACES", "other")
    harness.cluster.patch(CONFIG_MAP, "logging", {"data": {"level": "debug"}}, source)
    harness.until(lambda: harness.condition(copied, "Stalled")["status"] == "True")
    assert harness.cluster.get(CONFIG_MAP, COPY)["data"] == {"level": "info"}
