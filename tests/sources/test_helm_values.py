"""Where values come from, and how the chart's schema judges them."""

import json

import pytest

from controlplane.sources.helm.values import default_values
from controlplane.sources.programs import running
from tests.support import helm
from tests.support.helm import archive, chart, data_of, shows, under
from tests.support.rendering import AgeKey
from tests.support.repositories import Server

git, render = helm.git, helm.render


def values_of(rendered):
    return json.loads(data_of(rendered)["shop"]["values"])


def refers(kind="Secret", **fields):
    return {"kind": kind, "name": "settings", **fields}


def test_each_layer_goes_over_those_below_and_none_is_on_the_command_line(render, monkeypatch):
    def layer(name, keys):
        return dict.fromkeys(keys, f"from {name}")

    commands, run = [], running.run
    monkeypatch.setattr(
        running, "run", lambda *command, **options: commands.append(command) or run(*command, **options)
    )
    files = under("shop", chart({"values.yaml": json.dumps(layer("chart", "abcdefgh"))}))
    files |= {"prod/a.yaml": json.dumps(layer("first", "bcdefgh")), "b.yaml": json.dumps(layer("second", "cdefgh"))}
    options = {
        "valuesFiles": ["../prod/a.yaml", "/b.yaml"],
        "valuesFrom": [refers(targetPath="h"), refers("ConfigMap"), refers(optional=True), refers()],
        "values": layer("values", "fgh"),
        "secretValues": layer("sealed", "g"),
    }
    held = [
        b"from path",
        json.dumps(layer("map", "defgh")).encode(),
        None,
        json.dumps(layer("secret", "efgh")).encode(),
    ]
    rendered = render(files, "shop", helm=options, values_from=held)
    names = ["chart", "first", "second", "map", "secret", "values", "sealed", "path"]
    assert list(values_of(rendered).values()) == [f"from {name}" for name in names]
    assert rendered.reads == {"shop", "prod/a.yaml", "b.yaml"}
    assert rendered.secrets == {"from path", "from secret"}
    assert commands[-1][0] == "helm"
    assert "from " not in repr(commands)


def test_values_mean_what_they_mean_to_helm(render):
    defaults = "gone: {a: 1}\nkept: {a: 1, b: 2}\nlist: [1, 2]\nback: 1"
    first = "gone: null\nback: ~\nkept: {a: null}\nlist: [3]\n"
    first += "big: 12345678\non: yes\nmode: 0644\nday: 2020-01-01\n---\nn: 1.0"
    inline = {"back": 2, "huge": 10**20, "ratio": 1e-7, "text": "no", "odd": "\x85😀 a: b", "kept": {"c": None}}
    written = 'back: 2\nhuge: 100000000000000000000\nratio: 1e-7\ntext: "no"\nodd: "\\x85😀 a: b"\nkept: {c: null}'
    shown = shows(all="toJson .Values | b64enc", big=".Values.big", type="typeOf .Values.back")
    files = chart({"values.yaml": defaults, "first.yaml": first, "second.yaml": written, "templates/shown.yaml": shown})
    found = data_of(render(files, helm={"valuesFiles": ["first.yaml"], "values": inline}))
    assert found == render.as_helm_installs(files, ".", "-f", "first.yaml", "-f", "second.yaml")
    assert found["shown"]["big"] == "1.2345678e+07"


def test_a_values_file_in_utf_16_is_read(render):
    files = chart({"prod.yaml": "name: é\r\n".encode("utf-16")})
    assert values_of(render(files, helm={"valuesFiles": ["prod.yaml"]})) == {"name": "é"}


def test_a_last_line_of_any_length_counts(render):
    files = chart({"values.yaml": "a: ".ljust(4096, "x"), "b.yaml": "b: ".ljust(4096, "x")})
    rendered = render(files, helm={"valuesFiles": ["b.yaml"], "values": {"c": "x" * 4088}})
    assert list(values_of(rendered)) == ["a", "b", "c"]


def test_encrypted_values_are_decrypted_with_the_key_of_the_repository(render):
    key = AgeKey()
    own, prod = key.encrypt("token: own-token"), key.encrypt("host: shop\npassword: prod-password", only="password")
    files, options = chart({"values.yaml": own, "prod.yaml": prod}), {"valuesFiles": ["prod.yaml"]}
    assert render.failure(files).startswith("DecryptionFailed: values.yaml is encrypted with SOPS")
    render.age_key = key.secret
    rendered = render(files, helm=options)
    assert values_of(rendered) == {"token": "own-token", "host": "shop", "password": "prod-password"}
    assert rendered.secrets == {"own-token", "prod-password"}
    assert render.failure(files | {"templates/a.yaml": "{{ fail .Values.password }}"}, helm=options).endswith(
        "[redacted]"
    )
    foreign = render.failure(chart({"charts/db.tgz": archive({"values.yaml": own}, "db")}))
    assert foreign.endswith("a packaged chart's own values are not decrypted.")


def test_a_target_path_takes_the_text_as_it_is(render):
    paths = ["auth.password", "hosts[1].name", r"labels.example\.com/a\,b"]
    options = {"valuesFrom": [refers(targetPath=path) for path in paths], "values": {"hosts": [{"name": "a"}]}}
    assert values_of(render(chart(), helm=options, values_from=[b"{a,b=\\}\n", b"007", b""])) == {
        "auth": {"password": "{a,b=\\}\n"},
        "hosts": [{"name": "a"}, {"name": "007"}],
        "labels": {"example.com/a,b": ""},
    }


def test_a_target_path_is_typed_as_in_flux_but_a_secrets_digits_stay_text(render):
    kinds = {"off": "Secret", "count": "ConfigMap", "pin": "Secret", "quoted": "Secret", "text": "ConfigMap"}
    options = {"valuesFrom": [refers(kind, targetPath=path) for path, kind in kinds.items()]}
    rendered = render(chart(), helm=options, values_from=[b"false", b"3", b"123456", b"'a,b,c'", b'"true"'])
    assert values_of(rendered) == {"off": False, "count": 3, "pin": "123456", "quoted": "a,b,c", "text": "true"}
    assert rendered.secrets == {"123456", "a,b,c"}


@pytest.mark.parametrize(
    ("options", "held", "message"),
    [
        ({"valuesFiles": ["prod.yaml"]}, [], "NotFound: valuesFiles: the repository has no file prod.yaml."),
        ({"valuesFiles": ["../a.yaml"]}, [], "'../a.yaml' is not a path inside the repository."),
        ({"valuesFiles": ["https://example.com/a.yaml"]}, [], "is not a path inside the repository."),
        ({"valuesFiles": ["bad.yaml"]}, [], "RenderFailed: bad.yaml: document 1, line 2: "),
        (
            {"valuesFrom": [refers()]},
            [b"a: *hunter2"],
            "Secret settings, key values.yaml: document 1, line 1: an alias",
        ),
        ({"valuesFrom": [refers()]}, [b"hunter2"], "key values.yaml: line 1: expected an object with keys"),
        ({"valuesFrom": [refers(targetPath="a=bad.yaml,b")]}, [b"hunter2"], "must be a path such as auth.password"),
        ({"valuesFrom": [refers(targetPath="a.b")], "values": {"a": 1}}, [b"hunter2"], "a targetPath does not fit"),
        ({"valuesFrom": [refers()]}, [b"a: hunter2"], "a.yaml:1:3: [redacted]"),
        ({"secretValues": {"a": "hunter2"}}, [], "a.yaml:1:3: [redacted]"),
    ],
)
def test_bad_values_are_named_and_never_quoted(render, options, held, message):
    files = chart({"bad.yaml": "a: 1\nb: c: d", "templates/a.yaml": "{{ fail .Values.a }}"})
    said = render.failure(files, helm=options, values_from=held)
    assert message in said
    assert "hunter2" not in said


def schema(**properties):
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties})


def test_the_schemas_of_the_chart_and_its_enabled_subcharts_judge_the_merged_values(render):
    own = schema(
        replicas={"type": "integer"},
        pin={"pattern": "^[0-9]+$"},
        port={"maximum": 10},
        hosts={"items": {"properties": {"ip": {"format": "ipv4"}}}},
    )
    files = {"values.schema.json": own, "values.yaml": "replicas: 1"}
    files["charts/db-1.0.0.tgz"] = archive({"values.schema.json": '{"required": ["size"]}'}, "db")
    files = chart(files, dependencies=[{"name": "db", "version": "1.0.0", "condition": "db.enabled"}])
    assert list(data_of(render(files, helm={"values": {"db": {"enabled": False}}}))) == ["shop"]
    secrets = {"pin": "x'y", "port": 98765, "hosts": [{"ip": "a.b"}]}
    assert render.failure(files, helm={"values": {"replicas": "two"}, "secretValues": secrets}).split("; ") == [
        "RenderFailed: the values do not fit values.schema.json: hosts[0].ip of shop: is not a valid ipv4",
        "pin of shop: does not match pattern '^[0-9]+$'",
        "port of shop: needs maximum 10",
        "replicas of shop: got string, want integer",
        "the values of db: missing property 'size'",
    ]


def test_a_violation_shows_no_line_of_the_value(render):
    files = chart({"values.schema.json": schema(a={"format": "regex"})})
    assert render.failure(files, helm={"values": {"a": "(one\ntwo"}}).endswith(": a of shop: is not a valid regex")


def test_no_reference_is_followed_out_of_the_chart_and_the_rest_is_checked(render):
    (render.folder / "outside.json").write_text("false")
    with Server() as server:
        remote = {"$ref": f"{server.origin}/a.json#/a"}
        properties = {
            "remote": remote,
            "file": {"$ref": (render.folder / "outside.json").as_uri()},
            "relative": {"$ref": "other.json"},
            "example": {"$ref": "#/examples/0"},
            "either": {"oneOf": [remote, {"$ref": "#/$defs/remote"}], "not": remote},
            "not": {"$ref": "#/$defs/text"},
        }
        definitions = {"remote": remote, "text": {"type": "string"}}
        text = json.dumps(
            {"$schema": server.origin, "properties": properties, "$defs": definitions, "examples": [remote]}
        )
        subchart = archive({"values.schema.json": json.dumps(remote)}, "db")
        files = chart({"values.schema.json": f"\ufeff{text}", "charts/db.tgz": subchart})
        values = dict.fromkeys(properties, "text")
        assert list(data_of(render(files, helm={"values": values}))) == ["db", "shop"]
        assert render.failure(files, helm={"values": values | {"not": 1}}).endswith(
            "not of shop: got number, want string"
        )
    assert server.requests == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\n,}", "values.schema.json: line 2: Expecting"),
        ('{"minimum": "1"}', "values.schema.json is no valid schema: minimum of shop: got string, want number"),
        ('{"$ref": "#/absent"}', '"values.schema.json#/absent" not found'),
    ],
)
def test_a_broken_schema_is_named(render, text, message):
    assert message in render.failure(chart({"values.schema.json": text}))


def test_default_values_keep_their_comments(render):
    snapshot = render.request(
        under("shop", chart({"values.yaml": "\ufeff# Pods\nreplicas: 1"})) | {"values.yaml": "a: 1"}
    ).snapshot
    assert default_values(snapshot, "/shop/", None) == "# Pods\nreplicas: 1\n"
    assert default_values(snapshot, ".", None) is None
