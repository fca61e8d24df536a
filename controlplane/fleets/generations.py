"""The content of a Fleet's generations. Earlier ones come from its revisions."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from controlplane.documents.values import Object
from controlplane.fleets.schema import FleetSpec
from controlplane.fleets.templates import Labels, Template, Unfit, pinned
from controlplane.kinds.context import Context
from controlplane.kinds.signals import Stall
from controlplane.store.admission import parent_of
from controlplane.store.models import Resource, Revision
from controlplane.store.origins import Origin

_Content = tuple[Template, Origin | None]


class Generations:
    def __init__(self, fleet: Context[FleetSpec, Any], row: Resource) -> None:
        """The row need not hold its spec. If it is newer than the pass's, another pass is due."""
        origin = Origin.of(row)
        is_resolved = row.generation == fleet.generation and (origin is None or origin.is_current)
        self.newest = fleet.generation if is_resolved else 0
        self._row = row
        self._loaded: dict[int, _Content | None] = {self.newest: (Template(fleet.name, fleet.spec), origin)}

    def member(self, generation: int, cluster: str, labels: Labels) -> Object:
        """Raises Unfit."""
        template, origin = self._content(generation)
        return pinned(template.member(cluster, labels), pins_for(origin, cluster))

    def outline(self, generation: int, cluster: str, labels: Labels) -> Object:
        """It differs whenever the member does. Raises Unfit."""
        template, origin = self._content(generation)
        return pinned(template.outline(cluster, labels), pins_for(origin, cluster))

    def _content(self, generation: int) -> _Content:
        if generation not in self._loaded:
            self._loaded[generation] = self._load(generation)
        if (content := self._loaded[generation]) is None:
            raise Unfit(f"generation {generation} can no longer be read")
        return content

    def _load(self, generation: int) -> _Content | None:
        row = self._row
        revisions = Revision.objects.filter(resource_uid=row.pk, generation=generation, erased_at=None)
        if not (row.provider and (revision := revisions.order_by("-number").first())):
            return None
        names = {field: getattr(row, field) for field in ("cluster", "namespace", "name")}
        try:
            spec = parent_of(Resource(**names, spec=revision.content["spec"]), row.provider).spec
        except (Stall, ValidationError):
            return None
        return Template(row.name, spec), Origin.of(revision)


def pins_for(origin: Origin | None, cluster: str) -> Mapping[str, str]:
    return origin.pins if origin and origin.pins and cluster not in (origin.barred or ()) else {}
