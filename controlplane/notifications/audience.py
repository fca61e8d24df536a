"""Which messages a notifier gets."""

from controlplane.accounts.access import Access, Scope
from controlplane.accounts.models import Role
from controlplane.kinds.schema import LabelSelector
from controlplane.notifications.messages import Event, Message, Subject
from controlplane.notifications.models import Notifier
from controlplane.notifications.senders import forges
from controlplane.store.models import Resource


class Audience:
    def __init__(self, notifier: Notifier, access: Access) -> None:
        """`access` is its authority as that stands now."""
        self.notifier = notifier
        self._access = access
        self._matches = LabelSelector.from_document(notifier.selector or {}).matcher()

    def may_hear(self, subject: Subject) -> bool:
        """By the rights, as they stand, of whoever saved it."""
        if subject.group:
            return self._access.allows(Scope(Role.VIEW, subject.cluster, subject.namespace, subject.kind))
        return any(scope.cluster in ("", subject.cluster) for scope in self._access.scopes)

    def version_of(self, message: Message, owner: Subject | None) -> Message | None:
        """The message under the event that was asked for, if any."""
        if not self._selects(message.subject):
            return None
        if self.notifier.commit_status:
            return message if forges.is_about_a_commit(self.notifier, message) else None
        asked = self.notifier.events or list(Event)
        event = next((event for event in (message.event, *message.also) if event in asked), None)
        # A Fleet's own message stands for those of its members.
        is_covered = event == Event.DEPLOYED and owner and owner.kind == "Fleet" and self._selects(owner)
        if event is None or is_covered or message.is_for_commit_only:
            return None
        return message.model_copy(update={"event": event})

    def _selects(self, subject: Subject) -> bool:
        clusters, namespaces = self.notifier.clusters, self.notifier.namespaces
        if (clusters and subject.cluster not in clusters) or not self.may_hear(subject):
            return False
        if subject.group:
            return (not namespaces or subject.namespace in namespaces) and self._matches(subject.labels)
        if not (namespaces or self.notifier.selector):
            return True
        # A cluster concerns those who have something in it.
        rows = Resource.objects.filter(self._access.resources(), cluster__name=subject.cluster)
        rows = rows.filter(namespace__in=namespaces) if namespaces else rows
        return any(map(self._matches, rows.values_list("labels", flat=True).distinct()))
