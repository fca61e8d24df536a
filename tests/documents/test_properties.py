import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as some

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.selectors import Requirement, parse_selector
from controlplane.documents.values import canonical
from controlplane.documents.writing import to_apply_body, to_yaml

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

TRICKY = [
    "y",
    "No",
    "on",
    "0644",
    "0o7",
    "08",
    "1e3",
    "1_000",
    "12:30",
    "2024-01-02",
    "=",
    "<<",
    "~",
    ".inf",
    "",
    "- a",
    "a: b",
    " a\n",
    "---",
]
text = some.sampled_from(TRICKY) | some.text(some.characters(exclude_categories=["Cs"], exclude_characters="\0"))
fractions = some.floats(allow_nan=False, allow_infinity=False).filter(lambda number: not number.is_integer())
scalars = some.none() | some.booleans() | some.integers(-(2**63), 2**63) | fractions | text
objects = some.dictionaries(
    text,
    some.recursive(
        scalars, lambda inner: some.lists(inner, max_size=3) | some.dictionaries(text, inner, max_size=3), max_leaves=8
    ),
    max_size=4,
)
PIECES = [
    *"-:[]{},&*!|>'\"#%?\t\n\r ",
    "a",
    "<<",
    "---\n",
    "!!binary ",
    "!!int ",
    "&x ",
    "*x",
    "\ufeff",
    "\x85",
    "\\u",
    "kind: List\nitems:",
]


@seeded
@given(objects)
def test_whatever_is_written_is_read_back_the_same(value):
    for written in (to_yaml(value), json.dumps(value), b"---\n" + to_apply_body(value)):
        assert canonical(read_object(written)) == canonical(value)


@seeded
@given(objects, some.sampled_from(["utf-8-sig", "utf-16", "utf-8"]), some.sampled_from(["\n", "\r\n"]))
def test_encoding_and_line_ends_change_nothing(value, encoding, line_end):
    assert canonical(read_object(to_yaml(value).replace("\n", line_end).encode(encoding))) == canonical(value)


@seeded
@given(some.binary() | some.lists(some.sampled_from(PIECES), max_size=12).map(lambda parts: "".join(parts).encode()))
def test_any_input_gives_storable_objects_or_a_refusal(source):
    with suppress(UnreadableError):
        assert all(b"\\u0000" not in canonical(document.content) for document in read_documents(source))


words = some.sampled_from(["a", "b", "in", "notin", "x.y-z_1"])
keys = words | words.map("example.com/{}".format)
requirements = some.builds(Requirement, keys, some.sampled_from(["Exists", "DoesNotExist"])) | some.builds(
    Requirement,
    keys,
    some.sampled_from(["In", "NotIn"]),
    some.lists(words | some.just(""), min_size=1, max_size=3).map(tuple),
)


@seeded
@given(some.lists(requirements, max_size=4), some.sampled_from([",", " , "]))
def test_a_selector_is_read_as_it_was_written(rules, comma):
    assert parse_selector(comma.join(map(str, rules))) == rules


@seeded
@given(some.lists(some.sampled_from([*"(),=! /", "a", " in ", " notin ", "é", "\n"]), max_size=10).map("".join))
def test_any_selector_is_refused_or_means_the_same_when_written_again(selector):
    try:
        rules = parse_selector(selector)
    except ValueError:
        return
    assert parse_selector(",".join(map(str, rules))) == rules
