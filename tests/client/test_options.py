import pytest

from controlplane.documents.files import read_files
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


def test_nothing_below_a_folder_is_passed_over_in_silence(tmp_path):
    for name in ("manifests/a", "shared/b"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(f"kind: {name}")
    for link, target in {"linked": "../shared", "loop": ".", "gone.yaml": "../submodule/db.yaml"}.items():
        (tmp_path / "manifests" / link).symlink_to(target)
    documents, problems = read_files([str(tmp_path / "manifests")])
    assert [one.content["kind"] for one in documents] == ["manifests/a", "shared/b"]
    assert problems == [f"{tmp_path}/manifests/gone.yaml: No such file or directory"]


@pytest.mark.parametrize(
    ("marker", "words"), [("kustomization.yaml", "kustomize build"), ("Chart.yaml", "helm template")]
)
def test_a_folder_that_must_be_rendered_names_the_way(tmp_path, marker, words):
    (tmp_path / marker).write_text("resources: []")
    result = run_command("plan", "--bundle", "shop", "-f", str(tmp_path), "--kubeconfig", "absent")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_a_blank_file_in_a_folder_is_taken_for_a_command_that_failed(tmp_path):
    for name, text in {"a.yaml": "kind: A", "b.yaml": "\n", "c.yaml": "# Nothing yet."}.items():
        (tmp_path / name).write_text(text)
    [problem] = read_files([str(tmp_path)])[1]
    assert problem.startswith(f"{tmp_path}/b.yaml: it is empty")
