"""`dependsOn`, once it is known which bundle each object became."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from controlplane.importing.bundles import Draft, name_for
from controlplane.importing.originals import Key, Original


def link(drafts: Mapping[Original, list[Draft]]) -> None:
    originals = {original.key: original for original in drafts}
    by_key = {draft.origin: draft for some in drafts.values() for draft in some}
    _refuse_cycles(originals, by_key)
    for key, draft in by_key.items():
        references = []
        for needed in dict.fromkeys(draft.needs):
            other = by_key.get(needed) or Draft(needed, name_for(needed), "", {})
            references.append(other.reference())
            if needed not in originals or originals[needed].is_refused:
                problem = f"{needed} gets no bundle here, so this one waits until {other} exists"
                originals[key].spec.note("dependsOn", problem)
        if references:
            draft.spec["dependsOn"] = references


def _refuse_cycles(originals: Mapping[Key, Original], by_key: Mapping[Key, Draft]) -> None:
    """A save would refuse the whole output for one."""
    graph = {key: draft.needs for key, draft in by_key.items()}
    while True:
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            for key in set(error.args[1]):
                originals[key].spec.refuse("dependsOn", "is part of a cycle")
                del graph[key]
