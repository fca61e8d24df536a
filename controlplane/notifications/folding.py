"""Turns the observations of one subject into one message for each change of state. It uses no database."""

import math
from collections import defaultdict
from collections.abc import Iterable

from controlplane.notifications.messages import FAILURES, SUCCESSES, Event, Message, Stored
from controlplane.notifications.observations import Observation, Topic

# Most errors that are retried pass within seconds, and a cluster's outage takes that long to be known.
FAILING_SECONDS = 20
# A subject that fails again this soon after it recovered is flapping, until it has been well for as long.
STEADY_SECONDS = 300
# What an outage does within one such period is released together, so that it can be one message.
OUTAGE_SECONDS = 10
_ROLLOUTS = (Event.ROLLOUT_HALTED, Event.ROLLOUT_UNDONE)


class Told(Stored):
    """What receivers know of one subject and topic, and what is being held back from them."""

    # The generation and commit of the failure that they know of.
    failure: tuple[int | None, str | None] | None = None
    # The event that they know it as.
    failed_as: Event | None = None
    outage: str | None = None
    deployed: int | None = None
    # When the last recovery or drift was told.
    at: float = 0
    is_flapping: bool = False
    folded: int = 0
    # Of a commit whose status says that it is under way.
    pending: Message | None = None
    held: Message | None = None
    held_until: float | None = None

    @classmethod
    def before(cls, first: Observation) -> "Told":
        is_deployed = first.earlier not in (Event.PROGRESSING, *FAILURES)
        failure = (first.earlier_generation, None) if first.earlier in FAILURES else None
        deployed = first.earlier_generation if is_deployed else None
        return cls(failure=failure, failed_as=first.earlier if failure else None, deployed=deployed)

    def take(self, observation: Observation, now: float) -> list[Message]:
        message = observation.message
        if observation.topic == Topic.APPROVAL:
            return [message]
        if observation.topic == Topic.DRIFT:
            self.folded += bool(self.held)
            return self._hold(message, self.at + STEADY_SECONDS, now)
        if message.event == Event.SUPERSEDED:
            return self._settle_pending(message)
        was_held, deadline = self.held, self.held_until
        self.held = self.held_until = None
        if was_held and was_held.event in SUCCESSES:
            self.folded += 1
        if observation.is_neutral:
            return []
        if message.event == Event.PROGRESSING:
            # A rollout that someone has retried may halt anew.
            self.failed_as = None if self.failed_as in _ROLLOUTS else self.failed_as
            return self._begin(message)
        if message.event in SUCCESSES:
            is_new = message.generation != self.deployed
            wait = STEADY_SECONDS if self.is_flapping and not is_new else 0
            message.outage = None if is_new else self.outage
            return self._hold(message, now + wait, now) if is_new or self.failure else []
        if self._is_known(message):
            return []
        if message.event != Event.FAILING:
            return self._hold(message, now, now)
        is_running = deadline and was_held and was_held.event == Event.FAILING
        return self._hold(message, deadline if deadline and is_running else now + FAILING_SECONDS, now)

    def release(self, now: float) -> list[Message]:
        """What was held, if its time has come."""
        if not self.held or (self.held_until or 0) > now:
            return []
        message = self.held.model_copy(update={"folded": self.folded})
        self.held, self.held_until, self.folded = None, None, 0
        if message.event == Event.DRIFT:
            self.at = now
            return [message]
        return [*self._settle_pending(message), (self._fail if message.event in FAILURES else self._pass)(message, now)]

    def _hold(self, message: Message, until: float, now: float) -> list[Message]:
        self.held = message
        self.held_until = math.ceil(until / OUTAGE_SECONDS) * OUTAGE_SECONDS if message.outage else until
        return self.release(now)

    def _is_known(self, message: Message) -> bool:
        is_worse = (self.failed_as, message.event) == (Event.FAILING, Event.STALLED)
        is_new_halt = message.event in _ROLLOUTS and message.event != self.failed_as
        if self.failure is None or is_worse or is_new_halt:
            return False
        generation, commit = self.failure
        is_unrendered = bool(message.commit) and message.commit not in (commit, message.version)
        return generation == message.generation and not is_unrendered

    def _begin(self, message: Message) -> list[Message]:
        known = (self.deployed, self.failure and self.failure[0], self.pending and self.pending.generation)
        if not message.commit or message.generation in known:
            return []
        earlier, self.pending = self._settle_pending(message), message
        return [*earlier, message.model_copy(update={"is_for_commit_only": True})]

    def _settle_pending(self, message: Message) -> list[Message]:
        """No commit is left pending. One whose objects a later commit did not change shares that one's fate."""
        pending = self.pending
        if pending and pending.generation == message.generation and message.commit != message.version:
            # The later commit did not render, and the pending one goes on.
            return []
        self.pending = None
        if pending is None or pending.commit == message.commit:
            return []
        verdict = message if pending.generation == message.generation else pending
        event = message.event if verdict is message else Event.SUPERSEDED
        why = message.why if verdict is message else ""
        changes = {"event": event, "why": why, "commit": pending.commit, "is_for_commit_only": True}
        return [verdict.model_copy(update=changes)]

    def _fail(self, message: Message, now: float) -> Message:
        is_relapse = message.generation == self.deployed and (self.is_flapping or now - self.at < STEADY_SECONDS)
        self.failed_as, self.outage = message.event, message.outage
        self.failure, self.is_flapping = (message.generation, message.commit), is_relapse
        message.is_flapping = is_relapse
        message.also = [Event.STALLED] if message.event in _ROLLOUTS else []
        return message

    def _pass(self, message: Message, now: float) -> Message:
        if self.failure and message.event == Event.DEPLOYED:
            message.event = Event.RECOVERED
            message.also = [Event.DEPLOYED] if message.generation != self.deployed else []
        self.at = now if self.failure and not self.is_flapping else 0
        self.failure, self.outage, self.is_flapping, self.deployed = None, None, False, message.generation
        return message


def by_outage(messages: Iterable[Message]) -> list[Message]:
    """One for all that say the same of an outage, in the place of the first of them."""
    groups = defaultdict[object, list[Message]](list)
    for index, message in enumerate(messages):
        groups[(message.outage, message.event, message.is_flapping) if message.outage else index].append(message)
    # By name, so that an outage and its end have the same subject.
    named = (sorted(group, key=lambda one: str(one.subject)) for group in groups.values())
    return [first.model_copy(update={"others": [one.subject for one in rest]}) for first, *rest in named]
