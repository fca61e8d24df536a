"""History over all resources, deleted ones included."""

from django.contrib import admin

from controlplane.dashboard.admin.base import ReadOnlyAdmin, as_yaml, badge
from controlplane.engine import history
from controlplane.engine.models import Event, Run
from controlplane.store.models import Revision


class RecordAdmin(ReadOnlyAdmin):
    ordering = ["-time", "-id"]
    search_fields = ["name", "namespace", "message", "resource_uid__iexact"]
    show_full_result_count = False


@admin.register(Revision)
class RevisionAdmin(RecordAdmin):
    list_display = ["time", "cluster", "subject", "number", "operation", "author", "channel", "message"]
    list_filter = ["operation"]
    details = ["changes", "manifest"]

    def changes(self, revision: Revision) -> str:
        return as_yaml(history.revision_documents([revision])[0]["diff"])

    def manifest(self, revision: Revision) -> str:
        return as_yaml(revision.content)


@admin.register(Run)
class RunAdmin(RecordAdmin):
    list_display = ["time", "cluster", "subject", "result", "triggers", "message"]
    details = ["generation", "duration_ms", "step_results", "objects_touched"]

    def result(self, run: Run) -> str:
        return badge(run.outcome)

    def step_results(self, run: Run) -> str:
        return as_yaml(run.steps)

    def objects_touched(self, run: Run) -> str:
        return as_yaml(run.actions)


@admin.register(Event)
class EventAdmin(RecordAdmin):
    list_display = ["time", "cluster", "subject", "type", "reason", "count", "message"]
    details = ["first_time", "source"]
