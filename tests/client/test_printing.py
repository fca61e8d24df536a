import time

import pytest

from controlplane.client.printing import as_markdown, as_text
from controlplane.diffing.lines import abridged, lines_of
from controlplane.diffing.plans import Summary
from controlplane.documents.redaction import MASK


def change(action, name, **fields):
    return {"action": action, "kind": "ConfigMap", "namespace": "shop", "name": name, "message": "why"} | fields


def summary(*changes, result="configured", **fields):
    entry = {"kind": "Bundle", "namespace": "shop", "name": "app", "result": result, "error": "", "notes": []}
    return Summary.of([entry | {"changes": list(changes)} | fields])


def edit(before, after):
    return [{"field": "data.text", "from": before, "to": after}]


@pytest.mark.parametrize(
    ("plan", "verdict", "sentence"),
    [
        (summary(result="unchanged"), "unchanged", "No changes."),
        (summary(), "changes", "Changes: 1 to save."),
        (summary(change("create", "a"), change("delete", "b")), "changes", "Changes: 1 to delete, 1 to create."),
        (summary(change("unchecked", "a")), "unchecked", "No known changes: 1 unchecked."),
        (summary(change("conflict", "a")), "error", "This would fail: 1 in conflict."),
        (summary(error="no such ref"), "error", "This would fail: 1 failing."),
    ],
)
def test_verdicts(plan, verdict, sentence):
    assert (plan.verdict, plan.sentence) == (verdict, sentence)


@pytest.mark.parametrize("count", [100, 50_000])
def test_changes_far_into_a_text_are_shown_with_their_context(count):
    before = [f"line {number} of a rather long file" for number in range(1, count + 1)]
    after = [*before[:69], "seventy", *before[70:-1], "last"]
    started = time.monotonic()
    lines = lines_of(edit(*abridged("\n".join(before), "\n".join(after)))[0])
    assert time.monotonic() - started < 5
    assert lines[:6] == [
        ("@", "… 66 unchanged lines"),
        *((" ", text) for text in before[66:69]),
        ("-", before[69]),
        ("+", "seventy"),
    ]
    assert lines[-2:] == [("-", before[-1]), ("+", "last")]
    assert len(lines) == 15


def test_a_change_far_into_one_line_or_behind_a_mask_is_shown():
    old, new = lines_of(edit(*abridged("x" * 9000 + "old", "x" * 9000 + "new"))[0])
    assert (old.text[-4:], new.text[-4:]) == ("xold", "xnew")
    assert lines_of(edit(f"a\nkey={MASK}", f"a\nkey={MASK}")[0]) == [
        (" ", "a"),
        ("-", f"key={MASK}"),
        ("+", f"key={MASK}"),
    ]


def test_a_reason_that_many_objects_share_is_given_once():
    new = [change("create", f"map-{n}", unchecked="its namespace does not exist yet") for n in range(30)]
    text = as_text(summary(*new, change("create", "odd", unchecked="its CRD does not exist yet")), False)
    assert text.count("its namespace does not exist yet") == 1
    assert "shop/map-29  [1]\n+ create    ConfigMap shop/odd\n    > Not checked: its CRD does not exist yet." in text
    assert "# [1] Not checked, for 30 objects: its namespace" in text


def test_a_hook_is_not_a_plain_creation():
    hook = change("create", "migrate", stage="pre-install")
    stages = [{"name": "pre-install", "hooks": [hook]}, {"name": "objects", "hooks": []}]
    plan = summary(hook, change("create", "a", stage="objects"), stages=stages)
    assert plan.sentence == "Changes: 1 to create, 1 to run as a hook."
    assert summary(hook | {"namespace": ""}, stages=stages).counts == {"hook": 1}
    assert "+ hook      ConfigMap shop/migrate  (pre-install)" in as_text(plan, False)


def test_users_text_stays_text():
    text = "```\n</details>@everyone \x1b[2J\r::error::x\u202e\u2028\n```"
    plan = summary(
        change("error", text, message=text), change("change", "a", diff=edit(text, text + "\nx")), notes=[text]
    )
    is_fenced = False
    for line in as_markdown(plan).splitlines():
        is_fenced ^= line.lstrip().startswith("```")
        assert is_fenced or "everyone" not in line
    assert not is_fenced
    for line in as_text(plan, in_colour=False).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")


def test_a_large_plan_fits_a_comment_and_leads_with_deletions():
    changes = [change("change", f"map-{n}", diff=edit("é\n" * 300, "ü\n" * 300)) for n in range(498)]
    comment = as_markdown(summary(*changes, change("error", "wrong"), change("delete", "old")))
    assert len(comment.encode()) < 65_536
    assert comment.splitlines()[3:5] == ["- delete    ConfigMap shop/old", "! error     ConfigMap shop/wrong"]
    assert "shop/map-497" in comment
    assert "more diffs" in comment
    crowded = as_markdown(summary(*(change(action, "n" * 250) for action in ["delete", "error", "create"] * 1600)))
    assert len(crowded.encode()) < 65_536
    assert "! error" in crowded
