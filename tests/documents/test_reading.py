import json
import subprocess

import pytest

from controlplane.documents import limits
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.values import canonical
from controlplane.documents.writing import to_yaml
from controlplane.stack import tools

SCALARS = [
    *["yes", "No", "on", "OFF", "y", "N", "yEs", "true", "tRUE", "~", "null", "Null", "nULL", ""],
    *[
        "0644",
        "0o644",
        "08",
        "1e3",
        "1.0",
        "1.5",
        "-.5",
        "1.",
        "+12",
        "-0",
        "0x1F",
        "-0x1f",
        "0b101",
        "1_000",
        "0_7",
    ],
    *["9223372036854775807", "1e999", "1e-3", "1.2.3", "0x", "-", "12:30", "1:30:00", "=", "<<", "٣", "😀"],
    *["2024-01-02", "2024-01-02T03:04:05Z", "!!str 12", '!!int "12"', "!!float 3", "!!binary aGk=", "'on'"],
    *["{80: a, on: b, 1.5: c}", "[a, {b: c}]", "|\n    kept\n    lines", ">-\n    folded\n    text"],
]
HEAD = "apiVersion: example.test/v1\nkind: Thing\nmetadata: {name: one}\n"


def as_kubectl_reads(text):
    kubectl = tools.programs(tools.KUBERNETES) / "kubectl"
    command = [kubectl, "--kubeconfig=/dev/null", "label", "--local", "-f-", "-ojson", "read=yes"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def test_scalars_mean_what_they_mean_to_kubectl():
    scalars = [scalar for scalar in SCALARS if scalar != "-"]
    text = HEAD + "spec:\n" + "".join(f"  k{n}: {scalar}\n" for n, scalar in enumerate(scalars))
    ours, theirs = read_object(text)["spec"], as_kubectl_reads(text)["spec"]
    assert {scalars[int(key[1:])]: canonical(value) for key, value in ours.items()} == {
        scalars[int(key[1:])]: canonical(value) for key, value in theirs.items()
    }


def test_merges_and_an_unfinished_last_line_read_as_in_kubectl():
    text = HEAD + "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nspec:\n  <<: [*a, *b]\n  z: 3\n  last: |\n    no newline"
    assert read_object(text)["spec"] == as_kubectl_reads(text)["spec"]
    assert read_object(text)["spec"] == {"x": 1, "z": 3, "w": 2, "last": "no newline\n"}


def test_what_we_write_is_read_back_unchanged():
    texts = [
        *SCALARS,
        "a\u0085b",
        "a\u2028b",
        " lead",
        "trail \n",
        "a\r\nb",
        "\ufeffa",
        "a\n---\nb\n",
        "\x7f",
    ]
    spec = {
        "values": [*texts, 1e-7, 1.5, None, True],
        "keys": dict.fromkeys(["on", "y", "80", "<<", "null"], 1),
    }
    text = HEAD + to_yaml({"spec": spec})
    assert read_object(text)["spec"] == spec
    assert as_kubectl_reads(text)["spec"] == spec


CLEAN = "kind: A\ntext: |\n  grüße\n  😀\n---\nkind: B\n"
EXPECTED = [{"kind": "A", "text": "grüße\n😀\n"}, {"kind": "B"}]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        f"# a comment\n---\n# only a comment\n---\n{CLEAN}---\n".encode(),
        CLEAN.replace("kind: B", "\ufeffkind: B").encode(),
        json.dumps({"kind": "List", "items": EXPECTED}, indent="\t").encode(),
        "\n".join(map(json.dumps, EXPECTED)).encode(),
        '{kind: A, text: "grüße\\n😀\\n"}\n---\n{"kind": "B"}'.encode(),
    ],
)
def test_files_as_people_save_them(saved):
    assert [document.content for document in read_documents(saved)] == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\n---\nb: 1\nb: 2\n", "document 2, line 4: the key 'b' appears twice"),
        ('{"b": 1, "b": 2}', "the key 'b' appears twice"),
        ("b: &b {x: 1}\nc: {x: 2, <<: *b}\n", "line 2: << would override the key 'x'"),
        ("a: &a 1\n---\nb: *a\n", "line 3: an alias names no earlier anchor"),
        ("a: &a [*a]\n", "an alias names no earlier anchor"),
        ("a: .inf\n", "line 1: JSON has no infinity"),
        ('{"a": "NaN",\n"b": NaN}', "line 2: JSON has no NaN"),
        ('{"a": 1e999}', "out of range"),
        ('a: "\\0"\n', "NUL"),
        ('{"a": "\\u0000"}', "NUL"),
        ('{"\\ud800": 1}', "surrogate"),
        ("a:\n\tb: 1\n", "line 2: YAML is indented with spaces"),
        ("a: 1\nb: \x07\n", "line 2: control characters"),
        ("a: {{ .Values.a }}\n", "template"),
        ("a: [1\n", "document 1, line 2"),
        ("- a\n", "expected an object"),
        ("kind: List\nitems: [1]\n", "every item"),
        ("a: 1\nb: grüße\n".encode("cp1252"), "line 2: the text is neither UTF-8 nor UTF-16"),
    ],
)
def test_ambiguous_or_broken_input_is_refused_with_its_place(text, expected):
    with pytest.raises(UnreadableError, match=expected):
        read_documents(text)


@pytest.mark.parametrize("text", ["password: *hunter2\n", 'password: "hunter2\n', "password: !!int hunter2\n"])
def test_a_refusal_quotes_no_value(text):
    with pytest.raises(UnreadableError) as refusal:
        read_documents(text)
    assert "hunter2" not in str(refusal.value)


def nested(levels):
    return "[" * levels + "]" * levels


def test_nesting_up_to_the_limit_is_read():
    for key in ("a", '"a"'):
        assert read_object(f"{{{key}: {nested(limits.MAX_DEPTH - 1)}}}")["a"]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: f"a: {nested(limits.MAX_DEPTH)}", limits.TOO_DEEP),
        (lambda: f'{{"a": {nested(limits.MAX_DEPTH)}}}', limits.TOO_DEEP),
        (lambda: f"a: {nested(1_000_000)}", limits.TOO_DEEP),
        (lambda: f'{{"a": {nested(1_000_000)}}}', limits.TOO_DEEP),
        (lambda: f"a: &a {nested(60)}\nb: {'[' * 60}*a{']' * 60}", limits.TOO_DEEP),
        (lambda: LAUGHS, limits.TOO_MUCH_ALIASING),
        (lambda: f"a: &a {'x' * 2**20}\nb: [{'*a,' * 20}]", limits.TOO_MUCH_ALIASING),
        (lambda: f"a: [{'x,' * limits.MAX_VALUES}]", limits.TOO_MANY_VALUES),
        (lambda: json.dumps({"a": [0] * limits.MAX_VALUES}), limits.TOO_MANY_VALUES),
        (lambda: "a: 1\n---\n" * (limits.MAX_DOCUMENTS + 1), limits.TOO_MANY_DOCUMENTS),
        (lambda: "---\n" * 1_000_000, limits.TOO_MANY_DOCUMENTS),
    ],
)
def test_input_past_a_limit_is_refused(make, expected):
    with pytest.raises(UnreadableError, match=expected):
        read_documents(make())


def test_a_text_with_an_emoji_is_still_written_line_by_line():
    assert to_yaml({"motd": "Hello 😀\nagain\n"}) == "motd: |\n  Hello 😀\n  again\n"


@pytest.mark.parametrize("text", ["😀", "\ue000", "\ue00001f600", "a: 😀\t", "\U0010ffff\n\ue000😀", "\\U0001F600"])
def test_what_stands_in_for_an_emoji_while_writing_changes_no_text(text):
    assert read_object(to_yaml({text: text})) == {text: text}


def test_a_repeated_word_means_what_its_quotes_tag_or_anchor_say():
    read = read_object("a: 1\nb: '1'\nc: !!str 1\nd: &one 1\ne: *one\nf: 1\n")
    assert read == {"a": 1, "b": "1", "c": "1", "d": 1, "e": 1, "f": 1}
