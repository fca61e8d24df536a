"""A GitSync's plan: its pass as a dry run, and within each change the plan of that resource."""

from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.plan import children, entries
from controlplane.engine.plan.children import Wanted
from controlplane.engine.reconcile import passes
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.listed import Listed
from controlplane.engine.reconcile.subjects import Subject
from controlplane.gitsync import contents
from controlplane.gitsync.schema import KIND
from controlplane.store import authorisation
from controlplane.store.revisions import Author

_WRITES = ("create", "change", "adopt", "delete")


def plan(subject: Subject, author: Author) -> Object:
    """For `Provider.planner`."""
    entry = entries.for_report(subject.resource, "", passes.run(subject, None, Foresight()), None, has_rights=True)
    listed = Listed(subject)
    documents = {} if subject.resource.deleted_at else dict(zip(listed.refs, subject.parent.spec.objects, strict=True))
    changes = [(ObjectRef.of(one | {"metadata": one}, one.get("cluster", "")), one) for one in entry["changes"]]

    def wanted(ref: ObjectRef) -> Wanted:
        manifest = contents.manifest_of(documents[ref], ref) if ref in documents else None
        return Wanted(ref, manifest, provenance=listed.provenance(ref, manifest) if manifest else None)

    writes = [wanted(ref) for ref, change in changes if change["action"] in _WRITES and _is_expanded(ref, author)]
    found = children.plan_each(subject, author, writes)
    # A resource's own plan knows its own secret values alone.
    outcomes = {ref: subject.secrets.redactor.hide_within(one) for ref, one in found.items() if one["action"] != "none"}
    expanded = [
        change | entries.for_child(ref, outcomes[ref]) | {"plan": outcomes[ref]} if ref in outcomes else change
        for ref, change in changes
    ]
    return {"error": entry["error"], "notes": entry["notes"], "changes": expanded}


def _is_expanded(ref: ObjectRef, author: Author) -> bool:
    """A GitSync's folder may lead back to this one."""
    return ref.type.kind != KIND and authorisation.may_write(author, ref)
