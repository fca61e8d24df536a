"""The one view of diffs and plans."""

from django.template.loader import render_to_string

from controlplane.store.revisions import diff_between
from tests.client.test_printing import change
from tests.support.objects import bundle, config_map

TEXT = "".join(f"line {number} of a rather long file of settings\n" for number in range(1, 201))


def shown(before, after, **values):
    return render_to_string("controlplane/parts/diff.html", {"diff": diff_between(before, after)} | values)


def test_changes_far_into_a_text_are_shown_by_line_with_their_context():
    edited = TEXT
    for number in range(10, 200, 10):
        edited = edited.replace(f"line {number} of", f"LINE {number} of")
    html = shown(bundle(config_map("a", text=TEXT)), bundle(config_map("a", text=edited)), is_whole=True)
    assert (html.count("<del>"), html.count("<ins>")) == (19, 19)
    assert 'class="cp-same">line 189 of a rather long file of settings</div><del>line 190 of' in html


def test_a_change_at_the_end_of_a_long_list_is_shown():
    html = shown({"args": TEXT.splitlines()}, {"args": [*TEXT.splitlines(), "--new"]})
    assert ("<ins>- --new</ins>" in html, "<del>" in html) == (True, False)


def test_what_is_removed_leads_a_diff_however_many_fields_change():
    before, after = ([config_map(f"m{n}", key=value) for n in range(300)] for value in "12")
    html = shown(bundle(*before, config_map("last")), bundle(*after))
    assert html.index("ConfigMap/last") < html.index("ConfigMap/m0")
    assert "… and 102 more fields" in html


def test_deletions_lead_a_large_plan_and_are_never_folded():
    created = [change("create", f"new-{n}", unchecked="its namespace does not exist yet") for n in range(470)]
    deleted = [change("delete", f"old-{n}", message=f"old-{n} would be deleted") for n in range(30)]
    entry = {"kind": "Bundle", "name": "app", "result": "configured", "error": "", "notes": []}
    html = render_to_string("controlplane/parts/plan.html", {"plan": [entry | {"changes": created + deleted}]})
    assert "Changes: 30 to delete, 470 to create." in html
    _, first, second = html.split('<details class="cp-group"')
    assert (first.startswith(" open"), "old-29 would be deleted" in first, second.startswith(">")) == (True,) * 3
    assert html.count("its namespace does not exist yet") == 1
