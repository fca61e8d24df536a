"""Carries out what a step rendered, in order."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from controlplane.apply import allocations, manifests, notes
from controlplane.apply.changes import Change, ChangeAction, Note
from controlplane.clusters.errors import ApiError, ClusterError, UnknownKind, Unreachable
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, canonical, merge_patch
from controlplane.engine.inventory.criteria import for_hook
from controlplane.engine.inventory.items import Claim, Key
from controlplane.engine.reconcile import attempts, placement, removal, tiers
from controlplane.engine.reconcile.attempts import Attempt, attempt
from controlplane.engine.reconcile.change_sets import Timer, Work
from controlplane.engine.reconcile.claims import judge_by_class
from controlplane.engine.reconcile.convergence import Convergence
from controlplane.engine.reconcile.destinations import Destination
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.releases.hook_convergence import HookConvergence
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child
from controlplane.kinds.declarations import RESOURCES
from controlplane.kinds.hooks import Hook, idle_hook
from controlplane.kinds.intents import Apply, Delete, Edit, Intent
from controlplane.kinds.provider import Step
from controlplane.kinds.registry import AnyStep, installed
from controlplane.kinds.signals import Stall
from controlplane.store.annotations import ADOPT

CLAIMED_AT_ONCE = 50
# What the inventory and the history name as the step of a hook's object.
HOOKS: AnyStep = Step("hooks")

# A hook, and whether its name is generated.
_AsHook = tuple[Hook, bool]


class Executor:
    def __init__(self, session: Session, foreseen: Foresight) -> None:
        self._session = session
        self._foreseen = foreseen
        self._permission = session.resource.annotations.get(ADOPT)
        # Objects that were rendered with a namespace and have none, so that a slow pass names them rightly.
        self._cluster_wide: dict[ObjectRef, ObjectRef] = {}
        self.handled: set[Key] = set()
        self.idle_hooks: set[Key] = set()
        # False once an object had to be put off.
        self.is_complete = True

    def carry_out(self, intents: Sequence[Intent], step: AnyStep) -> list[Attempt]:
        """A failure of one object is returned, so that the step's other objects still get their turn."""
        session, done = self._session, list[Attempt]()
        if not session.provider.hooks:
            intents = [intent for intent in intents if not self._passes_over(intent)]
        refs = [self._named_by(intent) for intent in intents]

        def begin(index: int) -> None:
            session.writer.begin(step.name, session.context.item, self._cluster_wide.get(refs[index], refs[index]))

        def work(index: int) -> Attempt:
            if index % CLAIMED_AT_ONCE == 0:
                some = slice(index, index + CLAIMED_AT_ONCE)
                self._reserve(intents[some], refs[some], step)
            return self._carry_out(intents[index], refs[index], step)

        for batch in tiers.batches(range(len(intents)), lambda index: self._tier_of(intents[index], refs[index])):
            done += tiers.work_on(session, batch, begin, work)
        return done

    def run_hook(self, intent: Apply, hook: Hook, is_generated: bool) -> Attempt:
        """Start it, unless that has been done. Its child is ready once it has succeeded."""
        session, ref = self._session, self._named_by(intent)
        session.writer.begin(HOOKS.name, session.context.item, ref)
        return self._apply(intent, ref, HOOKS, (hook, is_generated))

    def _named_by(self, intent: Intent) -> ObjectRef:
        if isinstance(intent, Apply):
            return placement.named_by(intent, self._session.resource)
        return intent.ref if isinstance(intent, Delete) else ObjectRef.of(intent.live)

    def _tier_of(self, intent: Intent, ref: ObjectRef) -> Hashable:
        # A Service may ask for the port that the one before it gives up.
        if isinstance(intent, Apply) and not allocations.are_asked_for(ref, intent.manifest):
            return tiers.tier_of(self._session, ref)
        return None

    def _passes_over(self, intent: Intent) -> bool:
        if not (isinstance(intent, Apply) and (mark := idle_hook(intent.manifest))):
            return False
        ref = placement.named_by(intent, self._session.resource)
        self.idle_hooks |= {ref.key, replace(ref, namespace="").key}
        self._session.record(Note(f"{ref} is not applied: it is no hook of an install or an upgrade ({mark})."))
        return True

    def _reserve(self, intents: Sequence[Intent], refs: Sequence[ObjectRef], step: AnyStep) -> None:
        session = self._session
        if len(intents) > 1 and session.writer.creates_blindly:
            new = list(filter(None, map(self._if_new, intents, refs)))
            session.inventory.reserve(session.clusters.reachable(), new, Claim(step.name, session.context.item))

    def _if_new(self, intent: Intent, ref: ObjectRef) -> ObjectRef | None:
        """For an object that is about to be created. Whatever is wrong with it comes up in its turn."""
        session = self._session
        if not (isinstance(intent, Apply) and intent.create and not intent.cluster):
            return None
        with suppress(UnknownKind, ApiError, Stall):
            if not session.inventory.get(ref):
                destination, ref = self._place(ref)
                is_known = session.inventory.get(ref) or destination.is_stored or destination.recall_stranger(ref)
                return None if is_known or manifests.controller_of(intent, ref, session.provider) else ref
        return None

    def _carry_out(self, intent: Intent, ref: ObjectRef, step: AnyStep) -> Attempt:
        match intent:
            case Apply():
                return self._apply(intent, ref, step)
            case Delete():
                done = attempt(self._session, ref, self._delete(intent))
                return replace(done, child=replace(done.child, intent="delete"))
            case Edit():
                done = attempt(self._session, ref, self._edit(intent, ref, step))
                return replace(done, child=replace(done.child, intent="edit"))

    def _apply(self, intent: Apply, ref: ObjectRef, step: AnyStep, as_hook: _AsHook | None = None) -> Attempt:
        session = self._session
        session.subject.secrets.record(intent.manifest)
        try:
            destination, placed = self._place(ref)
            if placed.namespace != ref.namespace:
                self._cluster_wide[ref] = placed
                session.writer.begin(step.name, session.context.item, placed)
            ref = placed
            if ref.key in self.handled and not as_hook:
                raise Stall(f"{ref} is rendered twice")
        except Unreachable:
            raise
        except (ClusterError, Stall) as error:
            return attempt(session, ref, self._foresee(ref, step, error))
        if not as_hook:
            self.handled.add(ref.key)
        done = attempt(session, ref, self._converge(intent, destination, ref, step, as_hook))
        if not done.error:
            # What is really written needs no foreseeing, except that discovery lags behind a CRD.
            self._foreseen.note(ref, intent.manifest, "" if session.writer.waits else done.child.action)
        return done

    def _place(self, ref: ObjectRef) -> tuple[Destination, ObjectRef]:
        session, destination = self._session, self._destination_for(ref)
        return destination, placement.place(ref, destination.is_namespaced(ref), session.resource, session.provider)

    def _destination_for(self, ref: ObjectRef) -> Destination:
        session = self._session
        if (owns := session.provider.owned(ref.type)) is None:
            raise Stall(f"it rendered {ref.type}, which the provider does not list in `owns`")
        if owns.stored or not installed().get(*ref.type.group_kind):
            return session.in_store if owns.stored else session.in_cluster
        if item := session.inventory.get(ref) or session.inventory.get(replace(ref, namespace="")):
            return session.destination_of(item)
        # Some of our kinds are also some operator's. Where the cluster serves one, the object is meant for it.
        try:
            session.clusters.is_namespaced(ref)
        except UnknownKind as error:
            if self._foreseen.excuse(ref, error):
                raise
            if RESOURCES not in session.provider.owns:
                raise Stall(f"{ref} is of one of our own kinds; save it as a resource of its own") from None
            return session.in_store
        return session.in_cluster

    def _converge(
        self, intent: Apply, destination: Destination, ref: ObjectRef, step: AnyStep, as_hook: _AsHook | None
    ) -> Work[Child]:
        session, desired = self._session, destination.prepare(intent, ref)
        yield from session.writer.explain(lambda: notes.on_manifest(desired))
        try:
            criteria = destination.criteria_for(ref, intent.health_checks)
            what = session, destination, desired, step, session.context.item
            if as_hook:
                work = HookConvergence(
                    *what, criteria | for_hook(*as_hook), True, lambda: self._permission, as_hook[0]
                ).run()
            else:
                work = Convergence(*what, criteria, intent.create, lambda: self._permission).run()
            child = yield from self._minding_takeovers(work)
        except (UnknownKind, ApiError) as error:
            if isinstance(error, ApiError):
                attempts.refuse_if_allocated(session, desired, error)
            return (yield from self._foresee(ref, step, error))
        return (yield from judge_by_class(session, child))

    def _minding_takeovers(self, work: Work[Child]) -> Work[Child]:
        """Once another installation has taken one of our objects, we take none of theirs."""
        try:
            while True:
                if isinstance(entry := next(work), Change) and entry.action == ChangeAction.RELEASED and entry.taker:
                    self._permission = None
                yield entry
        except StopIteration as end:
            child: Child = end.value
            return child

    def _foresee(self, ref: ObjectRef, step: AnyStep, error: ClusterError | Stall) -> Work[Child]:
        """Raises the error, unless something that is on its way will mend it."""
        if not (isinstance(error, ClusterError) and (excuse := self._foreseen.excuse(ref, error))):
            raise error
        if self._session.writer.waits:
            self.is_complete = False
            yield Timer(1)
        else:
            item = self._session.inventory.get(ref)
            action = ChangeAction.CHANGED if item and item.uid else ChangeAction.CREATED
            yield Change(ref, action, step=step.name, unchecked=excuse)
        return Child(ref, "NotFound", excuse)

    def _delete(self, intent: Delete) -> Work[Child]:
        self.handled.add(intent.ref.key)
        if item := self._session.inventory.get(intent.ref):
            return (yield from removal.remove(self._session, item, intent.why))
        return Child(intent.ref, "Current", "it is gone")

    def _edit(self, intent: Edit, ref: ObjectRef, step: AnyStep) -> Work[Child]:
        session, live = self._session, intent.live
        watched = session.provider.watched(ref.type)
        if not (watched and watched.edits):
            raise Stall(f"it edits {ref.type}, which needs Watches(..., edits=True)")
        placement.place(ref, bool(ref.namespace), session.resource, session.provider)
        if canonical(merge_patch(live, intent.patch)) != canonical(live):
            session.writer.permit(f"is yet to be edited, because {intent.why}")
            metadata: Object = intent.patch.get("metadata", {}) | {"uid": live["metadata"]["uid"]}
            edited = session.clusters.fenced().patch(ref, intent.patch | {"metadata": metadata})
            yield Change(ref, ChangeAction.EDITED, intent.why, step.name, session.clusters.diff(ref, live, edited))
        return Child(ref, "Current")
