"""The earlier resources that one continues, and whose objects it may therefore take back."""

from django.utils.functional import cached_property

from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.revisions import ENGINE

MOST_LIVES = 100


class Lives:
    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    @cached_property
    def uids(self) -> list[str]:
        return _lives_of(self._resource)


def _lives_of(resource: Resource) -> list[str]:
    """Its uid, and those of the namesakes that it continues. One that a person made afresh continues none."""
    named = {field: getattr(resource, field) for field in ("group", "kind", "namespace", "name")}
    # In any cluster: the same one may have been registered under another name.
    births = Revision.objects.filter(**named, number=1).order_by("-id")
    own = births.filter(resource_uid=resource.pk).values_list("operation", "channel").first()
    if not (own and (own[0] == Operation.RESTORE or own[1] == ENGINE.channel)):
        # Those from before the cluster's entry were forgotten with an earlier entry, not given up one by one.
        entry = Revision.objects.filter(group="", kind="Cluster", name=resource.cluster.name, number=1)
        births = births.filter(id__lt=entry.order_by("-id").values("id")[:1])
    return [str(resource.pk), *map(str, births.values_list("resource_uid", flat=True)[:MOST_LIVES])]
