"""Flux's ${variables}."""

import pytest

from controlplane.documents.reading import Document
from controlplane.sources.rendering.substitution import substituted
from tests.support import rendering
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.rendering import by_name, manifest

git_server, shop = rendering.git_server, rendering.shop

VARIABLES = {"v": "eu-west-1", "empty": "", "n": "3", "q": '"', "path": "a/b/c.tar.gz", "file": "token\n", "big": "A-B"}


def result(value, **variables):
    document = Document({"kind": "Widget", "metadata": {"name": "a"}, "spec": [value]}, "a.yaml")
    return substituted([document], VARIABLES | variables, set())[0].content["spec"][0]


def test_expressions():
    expected = {
        "${v} $v $(v) $${v} $$${v} $$ $": "eu-west-1 $v $(v) ${v} $eu-west-1 $ $",
        "${v:=d} ${unset:=d} ${empty:-d} ${unset=d} ${unset:=a${n}b} ${unset:=}.": "eu-west-1 d d d a3b .",
        "${v:3} ${v:3:4} ${v:${n}:1} ${v:99}.": "west-1 west w .",
        "${v/e/E} ${v//e/E} ${v/#eu/us} ${v/%1/2} ${v//-/}": "Eu-west-1 Eu-wEst-1 us-west-1 eu-west-2 euwest1",
        r"${path//\//_}": "a_b_c.tar.gz",
        "${path#*/} ${path##*/} ${path%.*} ${path%%.*}": "b/c.tar.gz c.tar.gz a/b/c.tar a/b/c",
        "${v^} ${v^^} ${big,} ${big,,} ${#v}": "Eu-west-1 EU-WEST-1 a-B a-b 9",
        "${file}!": "token!",
    }
    assert {text: result(text) for text in expected} == expected
    assert result({"${v}": "${again}"}, again="${v}") == {"eu-west-1": "${v}"}


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("${x}", "3", 3),
        ("1${x}", ".5", 1.5),
        ("${x}", "on", True),
        ("${x}", "", None),
        ("${x}", "[a, {b: 1}]", ["a", {"b": 1}]),
        ("${x}", "'3'", "3"),
        ("${q}${x}${q}", "true", "true"),
        ("${x}\n", "3", "3\n"),
        ("[${x}]", "3", "[3]"),
        ("a: ${x}", "it's", "a: it's"),
        # Flux fails on these, or cuts them short.
        ("${x}", "a #b", "a #b"),
        ("${x}", "*a: b", "*a: b"),
        ("${x}", "[a", "[a"),
        ("${x}", ".inf", ".inf"),
    ],
)
def test_a_result_has_the_type_that_flux_gives_it(text, value, expected):
    actual = result(text, x=value)
    assert (actual, type(actual)) == (expected, type(expected))


def test_what_cannot_be_substituted_names_the_object_and_the_field():
    for text in ("${unset}", "${unset^^}", "${v:=${unset}}"):
        assert failure(result, text).startswith(
            "RenderFailed: a.yaml: Widget a, spec[0]: the variable unset is not set"
        )
    for text in ("${", "${v", "${}", "${a.b}", "${v-d}", "${v/a}", "${v:=a", "${a:=" * 2000):
        assert "Widget a, spec[0]: a ${ starts no valid expression" in failure(result, text)
    assert "two keys are the same" in failure(result, {"${n}": 1, "3": 2})
    assert failure(lambda: result("${a//a/${a//a/${a}}}", a="a" * 1000)).startswith("LimitExceeded")


def test_it_comes_after_patches_and_only_when_asked_for(shop):
    mark = {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}
    files = {
        "a.yaml": manifest("a-${v:=any}"),
        "b.yaml": manifest("b", metadata={"annotations": mark}, data={"run": "${HOME} $$"}),
        "c.yaml": manifest("c", metadata={"labels": mark}, data={"run": "${HOME} $$"}),
    }
    assert [*by_name(shop(files))] == ["a-${v:=any}", "b", "c"]
    assert [*by_name(shop(variables={}))] == ["a-any", "b", "c"]
    patch = {"patch": "- {op: add, path: /data, value: {v: '${v}'}}", "target": {"name": "a.*"}}
    objects = by_name(shop(variables={"v": "eu"}, kustomize={"patches": [patch]}))
    assert objects["a-eu"]["data"] == {"v": "eu"}
    assert objects["b"]["data"] == objects["c"]["data"] == {"run": "${HOME} $$"}
