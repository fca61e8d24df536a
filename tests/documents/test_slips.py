"""What web pages, word processors and habits from other formats leave in a file."""

import pytest

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.writing import to_yaml

SPACE = "\N{NO-BREAK SPACE}"
OPEN, CLOSE = "\N{LEFT DOUBLE QUOTATION MARK}", "\N{RIGHT DOUBLE QUOTATION MARK}"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f"kind:{SPACE}A\nhunter2:{SPACE}b\n", 1, "no-break space"),
        (f"kind:{SPACE}A\nb: hunter2\n", 1, "no-break space"),
        (f"kind: A\nb:{SPACE}hunter2\nc: 1\n", 2, "no-break space"),
        (f"kind: A\nb:\n  c:{SPACE}hunter2\n", 3, "no-break space"),
        (f"kind: A\nb:\n{SPACE}{SPACE}c: hunter2\n", 3, "no-break space"),
        (f"kind: A\nb:\n  -{SPACE}hunter2\n", 3, "no-break space"),
        (f"kind: A\nb:\n  - name:{SPACE}hunter2\n", 3, "no-break space"),
        (f"kind: A\nb: {{c:{SPACE}hunter2}}\n", 2, "no-break space"),
        (f"kind: A\nb{SPACE}: hunter2\n", 2, "no-break space"),
        (f"kind: A\n{SPACE}\nb: hunter2\n", 2, "no-break space"),
        (f"kind: A\n---{SPACE}\nb: hunter2\n", 2, "no-break space"),
        (f"kind: b{SPACE}\nb{SPACE}: hunter2\n", 2, "no-break space"),
        ("kind: A\n\u200bb: hunter2\n", 2, "zero width space"),
        ("kind: A\nb:\u3000hunter2\n", 2, "ideographic space"),
        ("kind: A\nb\uff1ahunter2\n", 2, "fullwidth colon"),
        ("kind: A\nb:\n  \u2013 name: hunter2\n", 3, "en dash"),
        ("kind: A\nb:hunter2\nc: 1\n", 2, "space after"),
        ("password:hunter2\n", 1, "space after"),
        ("```yaml\nkind: A\n```\n", 1, "Markdown"),
        ("kind: A\n// note: hunter2\n", 2, "comment"),
        ('// hunter2\n{"kind": "A"}', 1, "comment"),
        ('/* hunter2\n * more\n */\n{\n"kind": "A"}', 1, "comment"),
        ('{\n  // hunter2\n  "kind": "A"\n}', 2, "comment"),
        ('{\n  "kind": "A",\n  "b": 1 // hunter2\n}', 3, "comment"),
        ('{\n  /* hunter2 */ "kind": "A"\n}', 2, "comment"),
        ('{"kind": "A"}\n// hunter2\n', 2, "comment"),
        (f'{{\n"b":{SPACE}"hunter2"}}', 2, "no-break space"),
        (f"{{\n{OPEN}b{CLOSE}: {OPEN}hunter2{CLOSE}}}", 2, "quotation mark"),
        (f'{{\n"b": {OPEN}hunter2{CLOSE}}}', 2, "quotation mark"),
    ],
)
def test_a_slip_is_named_with_its_line_and_without_the_text(text, line, cause):
    with pytest.raises(UnreadableError, match=f"line {line}: .*{cause}") as refusal:
        read_documents(text)
    assert "hunter2" not in str(refusal.value)


def test_the_same_characters_within_a_value_are_text():
    text = (
        f'a: Note:{SPACE}1{SPACE}km\nb: |\n  c:{SPACE}d\n  // e\nf: ["g:{SPACE}h", //host/share]\n/*: {OPEN}i{CLOSE}\n'
    )
    assert read_object(text + "j:\n  - nginx:1.27\n") == {
        "a": f"Note:{SPACE}1{SPACE}km",
        "b": f"c:{SPACE}d\n// e\n",
        "f": [f"g:{SPACE}h", "//host/share"],
        "/*": f"{OPEN}i{CLOSE}",
        "j": ["nginx:1.27"],
    }


def test_what_looks_like_a_slip_is_written_so_that_it_is_read_back():
    texts = [f"a:{SPACE}b", f"{SPACE}a", f"a{SPACE}", f"-{SPACE}a", "// a", "\u2013 a", f"{OPEN}a{CLOSE}", "a\uff1ab"]
    value = {"list": texts, "keys": dict.fromkeys(texts, 1)}
    assert read_object(to_yaml(value)) == value


def test_lists_give_their_items_as_in_kubectl():
    secrets = "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}"
    text = f"kind: List\nitems: [{secrets}, {{kind: List, items: null}}]\n"
    assert [(one.content, one.place) for one in read_documents(text)] == [
        ({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}, "document 1, line 1, item 1, item 1")
    ]
