"""What a kind with hooks shows of a release, which is one change of its objects, and what people can ask of one."""

from typing import Literal

from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Action
from controlplane.kinds.schema import Counted, Model

RETRY_HOOK = "hooks.controlplane.internal/retry"
SKIP_HOOK = "hooks.controlplane.internal/skip"

ReleaseOperation = Literal["install", "upgrade", "rollback", "adopt", "delete"]
HookState = Literal["Pending", "Running", "Succeeded", "Failed", "Skipped"]
StageState = Literal["Pending", "Waiting", "Failed", "Done"]


class HookStatus(Model):
    kind: str
    name: str
    state: HookState
    message: str | None = None


class StageStatus(Model):
    name: str
    state: StageState
    objects: int = 0
    hooks: list[HookStatus] = []


class ReleaseStatus(Model):
    operation: ReleaseOperation
    generation: int
    """The one that brought these objects."""
    stages: list[StageStatus]


class Staged(Counted):
    """The status of a kind that has `hooks`. The engine keeps it."""

    release: ReleaseStatus | None = None
    """The latest change of objects that have hooks or waves."""


def _is_held_by_a_hook(status: Object) -> bool:
    stages = dig(status, "release", "stages") or []
    hooks = (hook for stage in stages if stage["name"] != "SyncFail" for hook in stage["hooks"])
    return any(hook["state"] in ("Running", "Failed") for hook in hooks)


HOOK_ACTIONS = (
    Action("retry-hook", "Retry the hook", RETRY_HOOK, "The hook that failed or hangs runs again.", _is_held_by_a_hook),
    Action(
        "skip-hook",
        "Skip the hook",
        SKIP_HOOK,
        "The hook that failed or hangs is given up, and what waits for it goes ahead.",
        _is_held_by_a_hook,
    ),
)
