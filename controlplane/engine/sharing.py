"""Fields that we leave to others: ignored paths, and their entries in shared lists."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from controlplane.documents.paths import Items, Segment, parse_path
from controlplane.documents.values import Object, clone, field_path
from controlplane.engine import managed_fields, quirks
from controlplane.engine.manifests import Wanted
from controlplane.store.installation import identity


def _pattern(segments: Sequence[Segment]) -> re.Pattern[str]:
    """Matches the paths that `managed_fields` gives for that field and all below it."""
    parts = []
    for segment in segments:
        if isinstance(segment, str):
            parts.append(re.escape(field_path(["_", segment])[1:]))
        elif segment.key:
            parts.append(rf"\[(?:[^]]*,)?{re.escape(f'{segment.key}={segment.value}')}(?:,[^]]*)?]")
        else:
            parts.append(r"\[[^]]*]")
    return re.compile("".join(parts).removeprefix(r"\.") + r"(?:$|[.\[])")


def without_ignored(digests: dict[str, str], ignore: Collection[str]) -> dict[str, str]:
    patterns = [_pattern(parse_path(path)) for path in ignore]
    return {path: digest for path, digest in digests.items() if not any(p.match(path) for p in patterns)}


def our_entries(wanted: Wanted) -> list[str]:
    lists = quirks.shared_lists(wanted.ref.type)
    return [identity().digest([name, entry]) for name in lists for entry in wanted.manifest.get(name) or []]


def manifest_beside_others(wanted: Wanted, ignore: Sequence[str], live: Object, earlier: Collection[str]) -> Object:
    """The manifest that leaves their values as they are. It holds only for this version of the object."""
    lists = quirks.shared_lists(wanted.ref.type) if earlier or our_entries(wanted) else []
    if not (ignore or lists):
        return wanted.manifest
    manifest = clone(wanted.manifest)
    theirs = list(managed_fields.managers_by_field(live))
    for path in ignore:
        _leave(manifest, live, parse_path(path), (), theirs)
    for name in lists:
        ours = manifest.get(name) or []
        kept = [e for e in live.get(name, []) if e in ours or identity().digest([name, e]) not in earlier]
        manifest[name] = kept + [entry for entry in ours if entry not in kept]
    manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    return manifest


def _leave(ours: Any, live: Any, ahead: Sequence[Segment], behind: tuple[Segment, ...], theirs: list[str]) -> None:
    segment, rest = ahead[0], ahead[1:]
    if isinstance(segment, Items):
        if isinstance(ours, list) and isinstance(live, list):
            for item, twin in _pairs(ours, live, segment):
                here = Items("name", str(item["name"])) if "name" in item else segment
                _leave(item, twin, rest, (*behind, here), theirs)
    elif isinstance(ours, dict) and isinstance(live, dict):
        if rest:
            _leave(ours.get(segment), live.get(segment, {}), rest, (*behind, segment), theirs)
        elif segment not in live or _is_held_by_others(live[segment], (*behind, segment), theirs):
            ours.pop(segment, None)
        else:
            # Nobody else holds it yet, so leaving it out would make the server remove it.
            ours[segment] = live[segment]


def _is_held_by_others(value: Any, path: Sequence[Segment], theirs: list[str]) -> bool:
    """Never for a map or a list, of which they may hold only a part."""
    return not isinstance(value, dict | list) and any(map(_pattern(path).match, theirs))


def _pairs(ours: list[Any], live: list[Any], chosen: Items) -> list[tuple[Object, Object]]:
    """Our items with their live counterparts: by name where they have one, else by position."""
    mine, others = list(filter(chosen.include, ours)), list(filter(chosen.include, live))
    if all("name" in item for item in mine):
        return [(item, twin) for item in mine for twin in others if twin.get("name") == item["name"]]
    return list(zip(mine, others, strict=False))
