"""What is remembered of the latest release, in the resource's memory."""

from typing import Any, Self

from controlplane.kinds.context import Context
from controlplane.kinds.releases import HookState, ReleaseOperation
from controlplane.kinds.schema import Model

KEY = "release"


class Ending(Model):
    state: HookState
    message: str = ""


class Record(Model):
    # The latest generation that is known to hold these objects, and their digest.
    generation: int = 0
    digest: str = ""
    # The generation that brought them.
    since: int = 0
    operation: ReleaseOperation = "install"
    is_installed: bool = False
    # The install was overtaken before its post hooks had run.
    owes_post_install: bool = False
    # Whether what earlier hooks left is out of the way.
    is_cleared: bool = False
    # The last stage that was opened. It stays open, whatever becomes of those before it.
    reached: int = 0
    is_failing: bool = False
    is_done: bool = False
    # By the key of a hook's run. An ending is stored before anything builds on it.
    endings: dict[str, Ending] = {}
    retries: dict[str, int] = {}
    # The runs that the last pass stopped at.
    holding: list[str] = []

    @classmethod
    def of(cls, context: Context[Any, Any]) -> Self:
        return cls.from_document(context.memory.get(KEY, {}))

    def save(self, context: Context[Any, Any]) -> None:
        """It is stored with the pass's result."""
        context.memory[KEY] = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def checkpoint(self, context: Context[Any, Any]) -> None:
        self.save(context)
        context.checkpoint()

    def state_of(self, key: str) -> HookState | None:
        return self.endings[key].state if key in self.endings else None

    def has_passed(self, key: str) -> bool:
        return self.state_of(key) in ("Succeeded", "Skipped")
