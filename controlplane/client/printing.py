"""A plan for a terminal, and for a pull request's comment.

No line starts with users' text, which could close a code fence or be taken for a runner's command.
"""

from collections.abc import Iterable, Iterator, Sequence

from controlplane.diffing.lines import ADDED, GAP, REMOVED, clipped, lines_of
from controlplane.diffing.plans import FAULTS, HOOK, Row, Summary
from controlplane.documents.wording import listing, printable

# GitHub takes 65,536 characters. The rest is for the frame, and a heading of the job's own.
COMMENT_BYTES = 63_000
NOTES_BYTES = 6_000
MOST_LINES_OF_A_DIFF = 120
LONGEST_MESSAGE = 1_000
_SIGNS = {"delete": "-", "replace": "-", "conflict": "!", "error": "!", "create": "+", HOOK: "+", "unchecked": "?"}
_COLOURS = {"-": 31, "!": 31, "+": 32, "~": 33, "?": 33}


def as_text(summary: Summary, in_colour: bool) -> str:
    has_owners = summary.has_owners
    lines = [line for row in summary.rows for line in (*_head(row, has_owners), *_diff(row))]
    if in_colour:
        lines = [f"\x1b[{_COLOURS[line[0]]}m{line}\x1b[0m" if line[0] in _COLOURS else line for line in lines]
    return "\n\n".join(filter(None, [summary.sentence, "\n".join(lines), "\n".join(_notes(summary))]))


def as_markdown(summary: Summary) -> str:
    """If not all fits, diffs go first, and deletions and faults last."""
    has_owners, notes = summary.has_owners, _fitting([[note] for note in _notes(summary)], NOTES_BYTES, "notes")
    room = COMMENT_BYTES - _size(notes)
    faults = _fitting([_head(row, has_owners) for row in summary.rows if row.action in FAULTS], room // 3, "faults")
    losses = [row for row in summary.rows if row.action in ("delete", "replace")]
    others = [row for row in summary.rows if row.action not in ("delete", "replace", *FAULTS)]
    heads = _fitting([_head(row, has_owners) for row in losses], room - _size(faults), "deletions") + faults
    heads += _fitting([_head(row, has_owners) for row in others], room - _size(heads), "changes")
    blocks = ([_head(row, has_owners)[0], *_shortened(_diff(row))] for row in summary.rows if row.diff)
    diffs = _fitting(list(blocks), room - _size(heads), "diffs")
    parts = [f"### {summary.sentence}", _fenced(heads), _fenced(notes)]
    if diffs:
        opened = " open" if len(diffs) <= MOST_LINES_OF_A_DIFF else ""
        parts += [f"<details{opened}><summary>Diffs</summary>", _fenced(diffs), "</details>"]
    return "\n\n".join(filter(None, parts))


def failure_as_markdown(lines: Sequence[str]) -> str:
    shown = _fitting([[f"! {_safe(line)}"] for line in lines], COMMENT_BYTES, "faults")
    return f"### There is no plan.\n\n{_fenced(shown)}"


def _head(row: Row, has_owners: bool) -> list[str]:
    where = f" in {listing(row.clusters)}" if row.clusters else ""
    owner = f"  ({row.owner})" if has_owners and row.owner else ""
    marks = (f"  ({row.hook})" if row.hook else "") + (f"  [{row.footnote}]" if row.footnote else "")
    remarks = [row.message, row.unchecked and f"Not checked: {row.unchecked}."]
    return [
        f"{_SIGNS.get(row.action, '~')} {row.action:<9} {_safe(row.subject + where + owner + marks)}",
        *(f"    > {_safe(remark)}" for remark in remarks if remark),
    ]


def _diff(row: Row) -> Iterator[str]:
    for difference in row.diff:
        yield f"    @ {_safe(difference['field'])}"
        for sign, text in lines_of(difference):
            shown = printable(text.replace("\t", "    "))
            yield f"{sign if sign in (ADDED, REMOVED) else ' '}     {':' if sign == GAP else '|'} {shown}"


def _notes(summary: Summary) -> list[str]:
    return [f"# {_safe(note)}" for note in (*summary.footnotes, *summary.waves, *summary.notes)]


def _safe(text: str) -> str:
    return printable(clipped(text, LONGEST_MESSAGE))


def _shortened(diff: Iterable[str]) -> list[str]:
    lines = list(diff)
    rest = len(lines) - MOST_LINES_OF_A_DIFF
    return lines if rest <= 0 else [*lines[:MOST_LINES_OF_A_DIFF], f"      : … {rest} more lines"]


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _fitting(blocks: Sequence[Sequence[str]], room: int, what: str) -> list[str]:
    lines: list[str] = []
    for count, block in enumerate(blocks):
        if (room := room - _size(block)) < 0:
            return [*lines, f"# … and {len(blocks) - count} more {what}. Without -o markdown, all are shown."]
        lines += block
    return lines


def _fenced(lines: Sequence[str]) -> str:
    return "\n".join(["```diff", *lines, "```"]) if lines else ""
