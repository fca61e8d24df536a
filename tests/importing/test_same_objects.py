"""An imported source renders what Argo CD's own commands would."""

import subprocess

from controlplane.documents.reading import read_documents
from controlplane.sources.programs.locating import path_of
from tests.importing.originals import FOLDER, Imported, application
from tests.support.rendering import Shop, by_name, deployment, kustomization, manifest
from tests.support.repositories import GitServer


def rendered(files, **options):
    source = Imported(application(FOLDER | options)).source
    with GitServer() as server:
        return by_name(
            Shop(server)({f"deploy/{name}": text for name, text in files.items()}, source.pop("git")["path"], **source)
        )


def test_kustomize_options_do_what_kustomize_edit_does(tmp_path):
    images = [{"name": "shop", "newName": "example.com/shop", "newTag": "0"}]
    files = {
        "kustomization.yaml": kustomization(resources=["a.yaml", "b.yaml"], namePrefix="old-", images=images),
        "a.yaml": deployment("web"),
        "b.yaml": deployment("web-jobs", "jobs:1"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    edits = ["nameprefix new-", "image shop:2 jobs=example.com/jobs", "replicas web=3", "namespace prod"]
    for arguments in [*(f"edit set {edit}" for edit in edits), "build"]:
        command = [path_of("kustomize"), *arguments.split()]
        built = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    options = {
        "namePrefix": "new-",
        "images": ["shop:2", "jobs=example.com/jobs"],
        "replicas": [{"name": "web", "count": 3}],
        "namespace": "prod",
    }
    expected = {one.content["metadata"]["name"]: one.content for one in read_documents(built)}
    assert rendered(files, kustomize=options) == expected


def test_a_folder_gives_only_its_top_level():
    assert list(rendered({"a.yaml": manifest("top"), "more/b.yaml": manifest("below")})) == ["top"]
