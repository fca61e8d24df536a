"""What a render does to a chart's output."""

from dataclasses import replace

import pytest

from controlplane.kinds.source import Kustomize
from controlplane.sources.rendering.render import render
from tests.support import helm
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.helm import chart, shows, under
from tests.support.rendering import AgeKey, container_of, deployment, kustomization, manifest
from tests.support.repositories import ChartServer

git, charts = helm.git, helm.render


def with_kustomize(request, **settings):
    return replace(request, source=request.source.model_copy(update={"kustomize": Kustomize.from_document(settings)}))


def test_patches_and_then_variables_go_over_a_chart_and_its_hooks(charts):
    hook = manifest("shop", metadata={"annotations": {"helm.sh/hook": "pre-install"}})
    files = under("deploy", chart({"templates/web.yaml": deployment(), "templates/hook.yaml": hook}))
    # Chart.yaml comes first.
    files["deploy/kustomization.yaml"] = "["
    patch = manifest("shop", data={"region": "${region}"})
    files["part/kustomization.yaml"] = kustomization(kind="Component", patches=[{"patch": patch}])
    request = charts.request(files, "deploy", variables={"region": "eu"})
    rendered = render(with_kustomize(request, images=[{"name": "shop", "newTag": "2"}], components=["../part"]))
    assert [one.place for one in rendered.documents] == [f"shop/templates/{n}.yaml" for n in ("hook", "shown", "web")]
    hook, shown, web = (one.content for one in rendered.documents)
    assert hook["metadata"] == {"name": "shop", "annotations": {"helm.sh/hook": "pre-install"}}
    assert (hook["data"], shown["data"]["region"], container_of(web)["image"]) == ({"region": "eu"}, "eu", "shop:2")
    assert rendered.reads > render(request).reads


@pytest.mark.parametrize(
    "patch",
    [
        "- {op: add, path: /spec/replicas, value: 3}",
        "[{op: add, path: /spec/replicas, value: 3}]",
        '\n[\n\t{"op": "add", "path": "/spec/replicas", "value": 3}\n]\n',
    ],
)
def test_a_json_patch_may_be_written_in_any_style(charts, patch):
    request = charts.request(under("deploy", chart({"templates/web.yaml": deployment()})), "deploy")
    rendered = render(with_kustomize(request, patches=[{"patch": patch, "target": {"kind": "Deployment"}}]))
    assert rendered.documents[-1].content["spec"]["replicas"] == 3


def test_a_chart_cannot_pass_an_encrypted_file_on(charts):
    key = AgeKey()
    charts.age_key = key.secret
    encrypted = key.encrypt(manifest("db", "Secret", stringData={"password": "swordfish"}), only="^stringData$")
    carrier = {"files/db.yaml": encrypted, "templates/a.yaml": shows(file='.Files.Get "files/db.yaml" | b64enc')}
    message = failure(render, charts.request(under("deploy", chart(carrier)), "deploy"))
    assert message.startswith(
        "DecryptionFailed: shop/templates/a.yaml: ConfigMap shown holds SOPS ciphertext from deploy/files/db.yaml,"
    )
    with ChartServer() as server:
        server.publish("shop", "1.0.0", {"templates/db.yaml": encrypted})
        request = charts.request(published={"repository": server.url, "name": "shop"})
        assert "Secret db holds SOPS ciphertext from templates/db.yaml," in failure(render, request)
        assert "part needs source.git" in failure(render, with_kustomize(request, components=["part"]))


def test_a_failed_patch_quotes_no_secret_value(charts):
    files = chart({"templates/shown.yaml": shows(password=".Values.password")})
    request = charts.request(files, helm={"secretValues": {"password": "swordfish"}})
    absent = {"patch": manifest("swordfish")}
    assert "swordfish" not in failure(render, with_kustomize(request, patches=[absent]))
