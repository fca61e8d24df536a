import os
import subprocess
import sys

from controlplane.kinds.registry import installed
from reconcilers.testing import eventually
from tests.support.objects import EXAMPLES, example
from tests.support.stack import RunningStack, clean_environment, run_command

WEBSITE = "/clusters/sandbox/apis/example.com/v1/namespaces/default/websites/home"


def test_a_plug_in_is_served_and_tested_and_its_loss_leaves_the_children(tmp_path):
    site_packages = tmp_path / "site-packages"
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", site_packages, EXAMPLES / "plugin"]
    subprocess.run(install, check=True, capture_output=True)
    own_tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"],
        cwd=EXAMPLES / "plugin",
        env=clean_environment(PYTHONPATH=os.fspath(site_packages)),
        capture_output=True,
        text=True,
    )
    assert own_tests.returncode == 0, own_tests.stdout

    with RunningStack(tmp_path / "stack", PYTHONPATH=os.fspath(site_packages)) as stack:
        stack.call(
            "POST",
            "/clusters/sandbox/apply",
            data="{apiVersion: example.com/v1, kind: Website, metadata: {name: home}}",
        )
        assert stack.await_ready(WEBSITE)["status"]["serving"] == 1
        stack.kubectl("delete", "configmap", "home")
        eventually(lambda: stack.live("configmap", "home"))

        (site_packages / "website.py").write_text("raise ImportError")
        stack.stop()
        stack.start()
        eventually(
            lambda: (
                "website:provider failed to load" in stack.call("GET", WEBSITE)["status"]["conditions"][0]["message"]
            )
        )
        assert len(stack.call("GET", f"{WEBSITE}/children")["items"]) == 2
        stack.call("POST", f"{WEBSITE}/abandon")
        assert stack.live("deployment", "home")


def test_the_demo_loads_every_example_and_each_becomes_ready(tmp_path):
    documents = [document for path in EXAMPLES.glob("*.yaml") for document in example(path.stem)]
    assert {document["kind"] for document in documents} == {
        one.parent.name for one in installed().all() if not one.parent.internal
    }
    with RunningStack(tmp_path / "stack", "--demo") as stack:
        for document in documents:
            metadata, kind = document["metadata"], installed().by_name(document["kind"]).parent
            place = f"/namespaces/{metadata.get('namespace', 'default')}" if kind.namespaced else ""
            stack.await_ready(f"/clusters/sandbox/apis/{kind.api_version}{place}/{kind.plural}/{metadata['name']}")
        copy = eventually(lambda: stack.live("configmap", "eventing-config-logging", "-n", "tenant-a"))
        assert copy["data"] == {"level": "info"}
    assert "sandbox only" in run_command("up", "--demo", "--kubeconfig", tmp_path / "any").stderr
