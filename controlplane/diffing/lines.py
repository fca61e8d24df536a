"""Two values, line by line, with the lines around each change."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, NamedTuple

from controlplane.documents.redaction import MASK
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml

CONTEXT_LINES = 3
CONTEXT_CHARACTERS = 60
LONGEST_LINE = 240
LONGEST_WHOLE = 2000
# difflib's time can grow with the square of this.
MOST_MATCHED = 2000
REMOVED, ADDED, SAME, GAP = "-", "+", " ", "@"
# As `abridged` leaves it in both texts. To fold it again would give a wrong count.
_GAP = re.compile(r"… \d+ unchanged lines")


class Line(NamedTuple):
    sign: str
    text: str


def lines_of(difference: Object) -> list[Line]:
    """For one field of a `diff`, with its `from` and `to`."""
    before, after = (text_of(difference[end]) for end in ("from", "to"))
    if None not in (before, after) and str(before).endswith("\n") and str(after).endswith("\n"):
        before, after = str(before)[:-1], str(after)[:-1]
    return list(_compared(*([] if text is None else text.split("\n") for text in (before, after))))


def abridged(before: str, after: str) -> tuple[str, str]:
    """Long texts, reduced to their changes and the lines around those."""
    if max(len(before), len(after)) <= LONGEST_WHOLE:
        return before, after
    lines = list(_compared(before.split("\n"), after.split("\n")))
    old, new = ("\n".join(line.text for line in lines if line.sign != other) for other in (ADDED, REMOVED))
    return old, new


def clipped(text: str, longest: int = LONGEST_LINE) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def text_of(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    return to_yaml(value).removesuffix("...\n").rstrip("\n")


def _compared(before: list[str], after: list[str]) -> Iterator[Line]:
    runs = _runs(before, after)
    for index, (old, new) in enumerate(runs):
        if old is new:
            yield from _context(old, CONTEXT_LINES * (index > 0), CONTEXT_LINES * (index < len(runs) - 1))
            continue
        pairs = list(map(_from_first_difference, old, new))
        old, new = ([*(pair[side] for pair in pairs), *rest[len(pairs) :]] for side, rest in enumerate((old, new)))
        yield from (Line(REMOVED, clipped(text)) for text in old)
        yield from (Line(ADDED, clipped(text)) for text in new)


def _runs(before: list[str], after: list[str]) -> list[tuple[Sequence[str], Sequence[str]]]:
    """Stretches that are the same list twice, or that differ."""
    if before == after:
        # Then the change lies in what is masked.
        return _paired(before, after, [MASK not in line for line in before])
    start = len(commonprefix([before, after]))  # noqa: RUF071
    end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))  # noqa: RUF071
    head, tail = before[:start], before[len(before) - end :]
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    middle: list[tuple[Sequence[str], Sequence[str]]] = [(old, new)]
    if max(len(old), len(new)) <= MOST_MATCHED:
        blocks = ((tag, old[a:b], new[c:d]) for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes())
        middle = [(left, left if tag == "equal" else right) for tag, left, right in blocks]
    elif len(old) == len(new):
        middle = _paired(old, new, [left == right for left, right in zip(old, new, strict=True)])
    return [run for run in [(head, head), *middle, (tail, tail)] if any(run)]


def _paired(before: list[str], after: list[str], is_same: list[bool]) -> list[tuple[Sequence[str], Sequence[str]]]:
    starts = [index for index, same in enumerate(is_same) if index == 0 or same != is_same[index - 1]]
    stretches = ((before[a:b], after[a:b], is_same[a]) for a, b in zip(starts, [*starts[1:], None], strict=False))
    return [(old, old if same else new) for old, new, same in stretches]


def _context(lines: Sequence[str], leading: int, trailing: int) -> Iterator[Line]:
    skipped = len(lines) - leading - trailing
    if skipped < 2 or any(_GAP.fullmatch(text) for text in lines):
        yield from (Line(GAP if _GAP.fullmatch(text) else SAME, clipped(text)) for text in lines)
        return
    yield from (Line(SAME, clipped(text)) for text in lines[:leading])
    yield Line(GAP, f"… {skipped} unchanged lines")
    yield from (Line(SAME, clipped(text)) for text in lines[len(lines) - trailing :])


def _from_first_difference(old: str, new: str) -> tuple[str, str]:
    start = len(commonprefix([old, new])) - CONTEXT_CHARACTERS  # noqa: RUF071
    is_long = max(len(old), len(new)) > LONGEST_LINE
    return (f"…{old[start:]}", f"…{new[start:]}") if is_long and start > 0 else (old, new)
