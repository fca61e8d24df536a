"""A plan's entries as one list of changes, deletions first, under one verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from controlplane.documents.values import Object
from controlplane.documents.wording import enumeration, listing

UNCHECKED = "unchecked"
HOOK = "hook"
FAULTS = ("conflict", "error")
# In the order of a plan. `save` is a resource whose edit changes nothing in a cluster.
_COUNTED_AS = {
    "delete": "to delete",
    "replace": "to replace",
    "conflict": "in conflict",
    "error": "failing",
    "keep": "to keep and release",
    "adopt": "to adopt",
    "change": "to change",
    "create": "to create",
    HOOK: "to run as a hook",
    "save": "to save",
    UNCHECKED: "unchecked",
    "orphan": "orphaned",
}
_ORDER = {action: index for index, action in enumerate(_COUNTED_AS)}
# The message of any other says no more than its action does.
_EXPLAINED = (*FAULTS, "replace", "keep", "orphan")
# A reason that more rows than this share is given once.
MOST_REPEATS = 2


class Verdict(StrEnum):
    UNCHANGED = "unchanged"
    CHANGES = "changes"
    # Nothing is known to change, but not all could be compared.
    UNCHECKED = "unchecked"
    ERROR = "error"


@dataclass(frozen=True)
class Row:
    action: str
    subject: str
    # The resource that holds it, unless it is one of the plan's own.
    owner: str = ""
    # Of a Fleet's members that are alike.
    clusters: Sequence[str] = ()
    message: str = ""
    unchecked: str = ""
    diff: Sequence[Object] = ()
    # Subject, action and message in one, where the plan has that.
    sentence: str = ""
    # The stage in which it is a hook.
    hook: str = ""
    # The number of the footnote that stands for `unchecked`.
    footnote: int = 0


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    notes: list[str]
    footnotes: list[str]
    # A sentence for each wave of a Fleet that changes a member.
    waves: list[str]

    @classmethod
    def of(cls, entries: Sequence[Object]) -> "Summary":
        notes: list[str] = []
        rows = [row for entry in entries for row in _of_entry(entry, notes)]
        rows.sort(key=lambda row: _ORDER[row.action])
        reasons = Counter(row.unchecked for row in rows if row.unchecked)
        shared = [reason for reason, count in reasons.items() if count > MOST_REPEATS]
        numbers = {reason: number for number, reason in enumerate(shared, 1)}
        return cls(
            [
                replace(row, unchecked="", footnote=numbers[row.unchecked]) if row.unchecked in numbers else row
                for row in rows
            ],
            list(dict.fromkeys(notes)),
            [f"[{numbers[reason]}] Not checked, for {reasons[reason]} objects: {reason}." for reason in shared],
            [sentence for entry in entries for sentence in _waves_in(entry, name_of(entry))],
        )

    @property
    def counts(self) -> Counter[str]:
        counts = Counter[str]()
        for row in self.rows:
            counts[row.action] += len(row.clusters) or 1
        return counts

    @property
    def has_owners(self) -> bool:
        """Whether there are several to tell apart."""
        return len({row.owner for row in self.rows} - {""}) > 1

    @property
    def verdict(self) -> Verdict:
        actions = {row.action for row in self.rows} - {"orphan"}
        if not actions.isdisjoint(FAULTS):
            return Verdict.ERROR
        if actions - {UNCHECKED}:
            return Verdict.CHANGES
        return Verdict.UNCHECKED if actions else Verdict.UNCHANGED

    @property
    def sentence(self) -> str:
        counted = ", ".join(tally(action, count) for action, count in self.counts.items())
        lead = {
            Verdict.UNCHANGED: "No changes",
            Verdict.CHANGES: "Changes",
            Verdict.UNCHECKED: "No known changes",
            Verdict.ERROR: "This would fail",
        }[self.verdict]
        return f"{lead}: {counted}." if counted else f"{lead}."

    def to_document(self) -> Object:
        return {"verdict": self.verdict.value, "summary": self.sentence, "counts": dict(self.counts)}


def tally(action: str, count: int) -> str:
    return f"{count} to run as hooks" if action == HOOK and count > 1 else f"{count} {_COUNTED_AS[action]}"


def name_of(thing: Object) -> str:
    return f"{thing['kind']} {'/'.join(filter(None, [thing.get('namespace'), thing['name']]))}"


def hook_names(stage: Object) -> set[str]:
    """Also without the namespace, which a stage gives even to a cluster-scoped hook."""
    return {name_of(hook | place) for hook in stage["hooks"] for place in ({}, {"namespace": ""})}


def _of_entry(entry: Object, notes: list[str]) -> list[Row]:
    """An entry names its cluster where a plan spans several."""
    name = name_of(entry) + (f" in {entry['cluster']}" if "cluster" in entry else "")
    rows = list(_within(entry, name, notes))
    if entry["result"] == "deleted":
        return [Row("delete", name), *rows]
    return rows if rows or entry["result"] == "unchanged" else [Row("save", name)]


def _within(plan: Object, name: str, notes: list[str]) -> Iterator[Row]:
    """`plan` is an entry, a group of a Fleet's members, or a resource of a GitSync."""
    notes += (f"{name}: {note}" for note in plan["notes"])
    if stages := plan.get("stages"):
        notes.append(f"{name}: It goes in stages: {', '.join(stage['name'] for stage in stages)}.")
    if plan["error"]:
        yield Row("conflict" if plan.get("action") == "conflict" else "error", name, message=plan["error"])
    if plan.get(UNCHECKED):
        yield Row(UNCHECKED, name, unchecked=plan[UNCHECKED])
    if "groups" in plan:
        for group in plan["groups"]:
            own: list[str] = []
            rows = _of_resource(group, name_of(group["member"]), name, own)
            yield from (replace(row, owner=name, clusters=group["clusters"]) for row in rows)
            notes += (f"In {listing(group['clusters'])}, {note}" for note in own)
        return
    hooks = {stage["name"]: hook_names(stage) for stage in stages or ()}
    for change in plan["changes"]:
        if "plan" in change:
            yield from _of_resource(change["plan"], name_of(change), name, notes)
        else:
            yield _of_change(change, name, name_of(change) in hooks.get(change.get("stage"), ()))


def _waves_in(plan: Object, name: str) -> Iterator[str]:
    for number, wave in enumerate(plan["waves"] if plan.get("groups") else (), 1):
        yield f"{name}: Wave {number}, {wave['name']}: {'; '.join(_course_of(wave))}."
    for change in (change for change in plan["changes"] if "plan" in change):
        yield from _waves_in(change["plan"], name_of(change))


def _course_of(wave: Object) -> Iterator[str]:
    if not wave["clusters"]:
        yield "it has no cluster, and so proves nothing"
        return
    by_action = defaultdict(list)
    for cell in wave["clusters"]:
        by_action[cell["action"]].append(cell["name"])
    if wave["awaitsApproval"]:
        yield "after an approval" + " by another person" * (wave["approval"] == "ByAnother")
    for action, names in by_action.items():
        yield f"{'no change' if action == 'none' else action} in {enumeration(names)}"
    if by_action.keys() - {"none", "keep"}:
        yield from [f"{wave['atOnce']} at a time"] if wave.get("maxConcurrent") else []
        yield from [f"soaks for {wave['soak']}"] if wave.get("soak") else []


def _of_change(change: Object, owner: str, is_hook: bool) -> Row:
    runs = is_hook and change["action"] == "create"
    return Row(
        HOOK if runs else change["action"],
        name_of(change),
        owner,
        message=change["message"] if change["action"] in _EXPLAINED or "drift" in change else "",
        unchecked=change.get(UNCHECKED, ""),
        diff=change.get("diff", ()),
        sentence=f"{name_of(change)} would run" if runs else change["message"],
        hook=change["stage"] if is_hook else "",
    )


def _of_resource(plan: Object, name: str, owner: str, notes: list[str]) -> list[Row]:
    """Its own row is left out where those of its objects say it all."""
    rows = list(_within(plan, name, notes))
    if plan["action"] in FAULTS or (plan["action"] == "change" and rows and not plan.get("diff")):
        return rows
    return [Row(plan["action"], name, owner, diff=plan.get("diff", ())), *rows]
