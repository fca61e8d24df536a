"""Whether the objects have changed, and if so whether that is an install, an upgrade, a rollback or an adoption."""

from collections.abc import Iterator

from controlplane.apply import manifests
from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.inventory import ownership
from controlplane.engine.inventory.prune_policy import reason_by_kind
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile import attempts, cascades
from controlplane.engine.reconcile.releases.contents import Contents, ref_of
from controlplane.engine.reconcile.releases.leftovers import conflict_over, item_for
from controlplane.engine.reconcile.releases.record import KEY, Record
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.releases import ReleaseOperation
from controlplane.store.models import Resource


def is_about(session: Session, record: Record, contents: Contents) -> bool:
    """Whether the record is of these very objects. It then learns their generation."""
    generation = session.resource.generation
    if record.generation == generation:
        record.digest = record.digest or contents.digest
        return True
    if record.generation and not record.digest:
        # The upgrade that began the record could not open the spec.
        record.digest = _digest_of(session, record.generation)
    if is_same := record.digest == contents.digest:
        record.generation = generation
    return is_same


def _digest_of(session: Session, generation: int) -> str:
    then = Contents.earlier(session, generation)
    return then.digest if then else ""


def is_installed(resource: Resource) -> bool:
    """For a chart's render: one whose install is stuck at a hook is to be installed again."""
    memory = Resource.objects.filter(pk=resource.pk).values_list("memory", flat=True).first() or {}
    record, applied = Record.from_document(memory.get(KEY, {})), resource.inventory.exclude(applied_manifest="")
    return any(map(_shows_install, applied)) if record.since and not record.is_installed else applied.exists()


def holds_objects(session: Session) -> bool:
    return any(map(_shows_install, session.inventory.items()))


def _shows_install(item: InventoryItem) -> bool:
    """Namespaces and CRDs come before any hook, and so do not."""
    return bool(item.applied_manifest) and not (item.is_hook or cascades.cascades(item.type))


def begin(session: Session, earlier: Record, contents: Contents) -> Record:
    """Raises ObjectsFailed rather than let an install's hooks run beside objects that are someone else's."""
    operation, generation = _operation(session, earlier, contents), session.resource.generation
    was_installing = earlier.since and (earlier.operation == "install" or earlier.owes_post_install)
    return Record(
        generation=generation,
        digest=contents.digest,
        since=generation,
        operation=operation,
        is_installed=operation != "install",
        owes_post_install=bool(was_installing and not earlier.is_done and operation in ("upgrade", "rollback")),
    )


def _operation(session: Session, earlier: Record, contents: Contents) -> ReleaseOperation:
    if not (earlier.is_installed or holds_objects(session)):
        has_hooks = not all(one.why_idle for one in contents.hooks)
        return "adopt" if has_hooks and _is_running(session, contents) else "install"
    if not (earlier.is_installed or earlier.since) and _was_handed_all(session):
        return "adopt"
    return "rollback" if _is_rollback(session, earlier, contents) else "upgrade"


def _was_handed_all(session: Session) -> bool:
    """What another resource has handed over bears that one's labels until it is applied."""
    ours, is_any = ownership.labels_for(session.resource), False
    for item in filter(_shows_install, session.inventory.items()):
        if live := session.destination_of(item).read(item.ref):
            if ours.items() <= (live["metadata"].get("labels") or {}).items():
                return False
            is_any = True
    return is_any


def _is_rollback(session: Session, earlier: Record, contents: Contents) -> bool:
    """By the generation that brought these objects, which later ones may have left as they were."""
    generations, generation = session.subject.generations, session.resource.generation
    if max(generations.rollbacks, default=0) <= earlier.generation:
        return False
    for before in generations.earlier():
        if _digest_of(session, before) != contents.digest:
            break
        generation = before
    return generation in generations.rollbacks


def _is_running(session: Session, contents: Contents) -> bool:
    """Whether there is a release to adopt. What an uninstall would have left behind shows none."""
    conflicts = []
    for live in _existing(session, contents):
        ref, metadata = ObjectRef.of(live), live["metadata"]
        if conflict := conflict_over(session, live):
            # A plan goes on, and finds the same in the object's turn.
            if session.writer.waits and session.clusters.read_and_follow(ref):
                conflicts.append(attempts.failed(session, ref, conflict))
            continue
        is_kept = session.subject.prune_policy.any_mark(metadata) or reason_by_kind(ref.type, metadata)
        if not (is_kept or cascades.is_automatic(live)):
            return True
    attempts.children_of(conflicts)
    return False


def _existing(session: Session, contents: Contents) -> Iterator[Object]:
    for leaf, intent in contents.objects:
        ref = ref_of(intent)
        if cascades.cascades(ref.type) or item_for(session, ref):
            continue
        session.writer.begin(leaf.name, "", ref)
        try:
            live = None if manifests.controller_of(intent, ref, session.provider) else session.clusters.read(ref)
        except ApiError as error:
            # What may not be read may not be written either, which is said in its turn.
            if error.is_about_rights:
                continue
            raise
        if live and "deletionTimestamp" not in live["metadata"]:
            yield live
