import os
import subprocess
import sys

from reconcilers.testing import eventually
from tests.support.objects import EXAMPLES
from tests.support.stack import RunningStack, clean_environment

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


def test_every_example_becomes_ready(stack):
    files = sorted(EXAMPLES.glob("*.yaml"))
    body = "\n---\n".join(path.read_text() for path in files if path.stem != "broker")
    saved = stack.call("POST", "/clusters/sandbox/apply", data=body.encode())["items"]
    assert len(saved) == len(files)
    for item in saved:
        place = f"/namespaces/{item['namespace']}" if item["namespace"] else ""
        stack.await_ready(f"/clusters/sandbox/apis/{item['apiVersion']}{place}/{item['kind'].lower()}s/{item['name']}")
    copy = eventually(lambda: stack.live("configmap", "eventing-config-logging", "-n", "tenant-a"))
    assert copy["data"] == {"level": "info"}
