"""What `parts/diff.html` and `parts/plan.html` show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from controlplane.diffing.lines import ADDED, GAP, REMOVED, SAME, Line, lines_of
from controlplane.diffing.plans import FAULTS, Row, Summary, hook_names, name_of, tally
from controlplane.documents.values import Object
from controlplane.documents.wording import printable

register = template.Library()

# Lines for a diff among many, as in a timeline, and for all those of a page that is about them.
FEW_LINES, MANY_LINES = 200, 20_000
# Past these, a field, a group of rows and the rows' diffs start folded.
MOST_OPEN_LINES, MOST_OPEN_ROWS, MOST_OPEN_DIFFS = 40, 20, 5
_NEVER_FOLDED = ("delete", "replace", *FAULTS)
_MARKUP = {
    ADDED: "<ins>{}</ins>",
    REMOVED: "<del>{}</del>",
    SAME: '<div class="cp-same">{}</div>',
    GAP: '<div class="cp-gap">{}</div>',
}
_FATES = ("removed", "changed", "added", "")


def _fate(change: Object) -> str:
    """Empty for the remark that ends a shortened diff."""
    if change["to"] is None:
        return "" if change["from"] is None else "removed"
    return "added" if change["from"] is None else "changed"


class _Writer:
    """Every field is named, but only so many lines are written. In Python, since a template takes ten times as long."""

    def __init__(self, room: int) -> None:
        self._room = room

    def html(self, diff: Sequence[Object]) -> SafeString:
        ordered = sorted(diff, key=lambda change: _FATES.index(_fate(change)))
        counts = [f"{len(list(some))} {fate}" for fate, some in groupby(ordered, _fate) if fate]
        return format_html(
            '<div class="cp-diff">{}{}</div>',
            format_html('<p class="cp-quiet">Fields: {}.</p>', ", ".join(counts)) if len(diff) > 3 else "",
            format_html_join("", "{}", ([self._field(change, len(diff) > MOST_OPEN_ROWS)] for change in ordered)),
        )

    def _field(self, change: Object, is_among_many: bool) -> SafeString:
        name, fate = printable(change["field"]), _fate(change)
        if self._room <= 0 or not fate:
            remark = fate and f"{fate}; no room for its lines"
            return format_html('<div class="cp-path"><code>{}</code> <small>{}</small></div>', name, remark)
        lines = lines_of(change)
        self._room -= len(lines)
        body = format_html_join("", "{}", ([_line(line)] for line in lines))
        if fate != "changed" and len(lines) > (3 if is_among_many else MOST_OPEN_LINES):
            folded = '<details><summary class="cp-path"><code>{}</code> <small>{}</small></summary>{}</details>'
            return format_html(folded, name, fate, body)
        return format_html('<div class="cp-path"><code>{}</code></div>{}', name, body)


def _line(line: Line) -> SafeString:
    return format_html(_MARKUP[line.sign], printable(line.text.replace("\t", "    ")))


@register.simple_tag
def diff_html(diff: Sequence[Object], is_whole: bool = False) -> SafeString:
    return _Writer(MANY_LINES if is_whole else FEW_LINES).html(diff or [])


@dataclass(frozen=True)
class Group:
    """The rows of one action, each with its diff."""

    action: str
    heading: str
    rows: list[tuple[Row, str]]

    @property
    def is_open(self) -> bool:
        return self.action in _NEVER_FOLDED or len(self.rows) <= MOST_OPEN_ROWS


@register.simple_tag
def plan_view(entries: Sequence[Object]) -> Object:
    summary, writer = Summary.of(entries), _Writer(MANY_LINES)
    counts = summary.counts
    groups = [
        Group(action, tally(action, counts[action]), [(row, writer.html(row.diff) if row.diff else "") for row in rows])
        for action, rows in groupby(summary.rows, lambda row: row.action)
    ]
    only = name_of(entries[0]) if len(entries) == 1 else ""
    return {
        "subject": only or f"{len(entries)} resources",
        "summary": summary,
        "tone": "bad" if counts.keys() & _NEVER_FOLDED else "busy" if counts else "plain",
        "notes": [note.removeprefix(f"{only}: ") for note in summary.notes],
        "groups": groups,
        "leaves_cluster_alone": counts.keys() <= {"save"},
        "has_owners": summary.has_owners,
        "folds_diffs": sum(bool(row.diff) for row in summary.rows) > MOST_OPEN_DIFFS,
    }


@register.filter
def changes_in(entry: Object, stage: Object) -> int:
    """Apart from its hooks."""
    hooks = hook_names(stage)
    return sum(change["stage"] == stage["name"] and name_of(change) not in hooks for change in entry["changes"])
