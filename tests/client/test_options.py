import pytest

from tests.support.stack import run_command


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["plan", "--wrong"], "unrecognized arguments"),
        (["plan"], "Give -f"),
        (["plan", "-f", "/dev/null", "--ref", ""], "is a variable not set?"),
        (["deploy", "--bundle", "shop", "-f", "examples/bundle.yaml", "-f", "/dev/null"], "holds no documents"),
        (["deploy", "-f", "absent.yaml"], "absent.yaml: No such file"),
        (["deploy", "-f", "examples/bundle.yaml", "--kubeconfig", "absent"], "Cannot use the kubeconfig absent"),
    ],
)
def test_a_mistake_never_looks_like_changes(arguments, words):
    result = run_command(*arguments)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_help_lists_both_and_the_client_loads_no_django():
    assert "deploy  Save resources" in run_command("--help").stdout
    result = run_command("help", "plan", PYTHONPROFILEIMPORTTIME="1")
    assert "--cluster-bundle" in result.stdout
    assert "controlplane.client.server" in result.stderr
    assert "django" not in result.stderr
