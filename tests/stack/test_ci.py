"""`plan` and `deploy` against the whole product."""

import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from controlplane.documents.reading import read_object
from controlplane.documents.writing import to_yaml
from tests.support.objects import bundle, config_map, secret, workload
from tests.support.stack import COMMAND, clean_environment, polled

RECIPE = (Path(__file__).parents[2] / "docs/ci.md").read_text()


@pytest.fixture
def start(stack):
    processes = []

    def run(command, document, *options):
        place = [f"--kubeconfig={stack.directory}/kubeconfig", "--context=controlplane", "--timeout=60s"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        arguments = [*COMMAND, command, *place, "-f", "-", *options]
        processes.append(process := subprocess.Popen(arguments, env=clean_environment(), text=True, **pipes))
        process.stdin.write(to_yaml(document))
        process.stdin.close()
        return process

    yield run
    for process in processes:
        process.kill()
        process.wait()


def ending(process):
    return process.stdout.read(), process.wait()


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def test_of_two_racing_deploys_the_superseded_one_fails_and_the_other_outlasts_a_restart(stack, start):
    def version(number):
        return bundle(config_map("raced", version=number), name="raced", dependsOn=[{"name": "gate"}])

    read_until(first := start("deploy", version("1")), "gate does not exist")
    read_until(second := start("deploy", version("2")), "configured")
    output, code = ending(first)
    assert (code, "Superseded. admin has since saved revision 2" in output) == (1, True), output
    # Its workers would go on serving an open connection.
    workers = psutil.Process(stack.pids()["web-https"]).children()
    with stack.without("web-https"):
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        read_until(second, "No answer")
    polled(lambda: ending(start("plan", version("2")))[1] != 1)
    assert ending(start("deploy", bundle(config_map("gate"), name="gate")))[1] == 0
    assert ending(second)[1] == 0
    assert stack.live("configmap", "raced")["data"] == {"version": "2"}
    assert ending(start("plan", version("2"))) == ("No changes.\n", 0)


def test_a_stall_and_a_timeout_fail(start):
    invalid = config_map("Not_Valid")
    assert ending(start("plan", invalid, "--bundle=invalid"))[1] == 1
    output, code = ending(start("deploy", invalid, "--bundle=invalid"))
    assert (code, "Stalled" in output, "Not_Valid" in output) == (1, True, True), output
    output, code = ending(
        start("deploy", bundle(config_map("w"), name="w", dependsOn=[{"name": "no"}]), "--timeout=2s")
    )
    assert (code, "Timed out" in output) == (1, True), output


def test_the_documented_pipeline(stack, tmp_path):
    def shell(script, **variables):
        function = f'controlplane() {{ {shlex.join(COMMAND)} "$@"; }}\n'
        environment = clean_environment(**variables)
        result = subprocess.run(["bash", "-ec", function + script], cwd=tmp_path, env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    for arguments in re.findall(r"^kubectl (.*)", RECIPE, re.MULTILINE):
        stack.kubectl(*shlex.split(arguments))
    commands = re.findall(r"^controlplane create_token .*", RECIPE, re.MULTILINE)
    configs = dict(
        zip(["Plan", "Deploy"], (shell(one, CONTROLPLANE_DIR=str(stack.directory)) for one in commands), strict=True)
    )
    workflow = read_object(re.search(r"```yaml\n(.*?)```", RECIPE, re.DOTALL)[1])
    steps = {step.get("name"): step.get("run") for job in workflow["jobs"].values() for step in job["steps"]}

    def step(name):
        return shell(steps[name], CONFIG=configs[name], **workflow["env"])

    def commit(subject, *objects):
        (tmp_path / "manifests").mkdir(exist_ok=True)
        (tmp_path / "manifests/all.yaml").write_text("---\n".join(map(to_yaml, objects)))
        shell(
            f"git init -q; git add manifests; git -c user.name=ci -c user.email=ci@example.com commit -qm '{subject}'"
        )

    text = "".join(f"setting_{number} = {'x' * 40}\n" for number in range(6000))
    assert len(text) > 256 * 1024
    others = [workload("web-https"), secret("login", password="correct-horse")]
    commit("Open the shop", config_map("large", text=text), config_map("old"), *others)
    step("Plan")
    assert (tmp_path / "plan.md").read_text().startswith("### Changes: 4 to create.")
    assert "Bundle shop/shop: Ready" in step("Deploy")

    commit("Tune it", config_map("large", text=text.replace("setting_69 =", "tuned =")), *others)
    step("Plan")
    comment = (tmp_path / "plan.md").read_text()
    assert comment.startswith(
        "### Changes: 1 to delete, 1 to change, 1 unchecked.\n\n```diff\n- delete    ConfigMap shop/old"
    )
    assert ("+     | tuned =" in comment, "correct-horse" in comment) == (True, False)
    step("Deploy")
    assert "tuned =" in stack.live("configmap", "large", "-nshop")["data"]["text"]
    latest = stack.call(
        "GET", "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/shop/bundles/shop/revisions"
    )["items"][0]
    assert (latest["author"], latest["message"].endswith(" Tune it")) == ("shop-deploy", True)
