"""Reports the sandbox's pods as a scheduler and a kubelet would. An image's tag chooses how its container fails."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, dig, timestamp
from controlplane.workloads.secrets import SECRET, in_environment, in_volumes

_NO_NODE = "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 No preemption victims."
_ENDINGS = {"crash": {"exitCode": 1, "reason": "Error"}, "oom": {"exitCode": 137, "reason": "OOMKilled"}}
_LISTS = {"initContainers": "initContainerStatuses", "containers": "containerStatuses"}


@dataclass(frozen=True)
class _Warning:
    reason: str
    message: str
    field_path: str = ""


# The fields of a container's status that depend on how it fares, and the event that tells of trouble.
_Fate = tuple[Object, _Warning | None]


class Kubelet:
    def __init__(self, client: ClusterClient) -> None:
        self._client = client

    def status(self, pod: Object) -> Object | None:
        """None if it has that already. Otherwise its warnings are reported too."""
        if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
            return None
        status, warnings = self._fare(pod)
        if _outline(status) == _outline(pod.get("status") or {}):
            return None
        for warning in warnings:
            self._report(pod, warning)
        return status

    def _fare(self, pod: Object) -> tuple[Object, list[_Warning]]:
        spec, now = pod["spec"], timestamp(datetime.now(UTC))
        if any(_tag(container) == "unschedulable" for field in _LISTS for container in spec.get(field, [])):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": _NO_NODE}
            return {"phase": "Pending", "conditions": [condition]}, [_Warning("FailedScheduling", _NO_NODE)]
        warnings = list(self._failed_mounts(pod))
        held = "" if not warnings else "PodInitializing" if spec.get("initContainers") else "ContainerCreating"
        statuses: dict[str, list[Object]] = {field: [] for field in _LISTS.values()}
        for field, reported in _LISTS.items():
            for container in spec.get(field, []):
                fate, warning = (_waiting(held), None) if held else self._run(pod, field, container, now)
                known = {"name": container["name"], "image": container["image"], "imageID": ""}
                statuses[reported].append(known | {"restartCount": 0, "ready": False} | fate)
                warnings += filter(None, [warning])
                held = held or ("PodInitializing" if warning and field == "initContainers" else "")
        phase = _phase(statuses)
        is_ready = phase == "Running" and not warnings
        conditions = [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}]
        return {"phase": phase, "startTime": now, "conditions": conditions, **statuses}, warnings

    def _failed_mounts(self, pod: Object) -> Iterator[_Warning]:
        for volume, secret in in_volumes(pod) if dig(pod, "status", "phase") != "Running" else ():
            if not secret.is_optional and self._secret(pod, secret.name) is None:
                why = f'MountVolume.SetUp failed for volume "{volume}" : secret "{secret.name}" not found'
                yield _Warning("FailedMount", why)

    def _run(self, pod: Object, field: str, container: Object, now: str) -> _Fate:
        tag, name, metadata = _tag(container), container["name"], pod["metadata"]
        path = f"spec.{field}{{{name}}}"
        if tag == "broken":
            pulling = f'Back-off pulling image "{container["image"]}"'
            answer = f'failed to resolve reference "{container["image"]}": not found'
            failed = _Warning("Failed", f'Failed to pull image "{container["image"]}": {answer}', path)
            return _waiting("ImagePullBackOff", f"{pulling}: ErrImagePull: {answer}"), failed
        if dig(pod, "status", "phase") != "Running" and (lack := next(self._lacks(pod, container), None)):
            return _waiting("CreateContainerConfigError", lack), _Warning("Failed", f"Error: {lack}", path)
        if tag in _ENDINGS:
            ended = {"terminated": _ENDINGS[tag] | {"finishedAt": now}}
            where = f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"
            backing_off = _Warning("BackOff", f"Back-off restarting failed container {name} in pod {where}", path)
            if pod["spec"].get("restartPolicy") == "Never":
                return {"state": ended}, backing_off
            looping = _waiting("CrashLoopBackOff", f"back-off 10s restarting failed container={name} pod={where}")
            return looping | {"lastState": ended, "restartCount": 1}, backing_off
        running = {"state": {"running": {"startedAt": now}}}
        if tag == "unready":
            return running, _Warning(
                "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503", path
            )
        is_job = any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", []))
        if is_job or (field == "initContainers" and container.get("restartPolicy") != "Always"):
            completed = {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": now}}
            return {"state": completed, "ready": field == "initContainers"}, None
        return running | {"ready": True}, None

    def _lacks(self, pod: Object, container: Object) -> Iterator[str]:
        for wanted in (one for one in in_environment(container) if not one.is_optional):
            if (secret := self._secret(pod, wanted.name)) is None:
                yield f'secret "{wanted.name}" not found'
            elif wanted.key and wanted.key not in secret.get("data", {}):
                yield f"couldn't find key {wanted.key} in Secret {pod['metadata']['namespace']}/{wanted.name}"

    def _secret(self, pod: Object, name: str) -> Object | None:
        return self._client.get(ObjectRef(SECRET, pod["metadata"]["namespace"], name))

    def _report(self, pod: Object, warning: _Warning) -> None:
        metadata, now = pod["metadata"], timestamp(datetime.now(UTC))
        about = {"apiVersion": "v1", "kind": "Pod", **{key: metadata[key] for key in ("namespace", "name", "uid")}}
        event = {
            "metadata": {"generateName": f"{metadata['name']}."},
            "involvedObject": about | {"fieldPath": warning.field_path},
            "source": {"component": "simulator"},
            **{"type": "Warning", "reason": warning.reason, "message": warning.message},
            **{"count": 1, "firstTimestamp": now, "lastTimestamp": now},
        }
        # Its namespace may be on its way out.
        with suppress(ApiError):
            self._client.transport.request("POST", f"/api/v1/namespaces/{metadata['namespace']}/events", body=event)


def _tag(container: Object) -> str:
    return str(container.get("image", "")).partition("@")[0].rpartition("/")[2].partition(":")[2]


def _waiting(reason: str, message: str = "") -> Object:
    return {"state": {"waiting": {"reason": reason} | ({"message": message} if message else {})}}


def _phase(statuses: dict[str, list[Object]]) -> str:
    containers = statuses["containerStatuses"]
    if any(dig(one, "state", "terminated", "exitCode") for some in statuses.values() for one in some):
        return "Failed"
    if any("waiting" in one["state"] and "lastState" not in one for one in containers):
        return "Pending"
    return "Succeeded" if all("terminated" in one["state"] for one in containers) else "Running"


def _outline(status: Object) -> list[object]:
    """Without its times. A Ready condition that someone else has set stays as they left it."""
    containers = [one for field in _LISTS.values() for one in status.get(field) or []]
    is_unscheduled = any(one.get("reason") == "Unschedulable" for one in status.get("conditions") or [])
    return [status.get("phase"), is_unscheduled, *((one["image"], dig(one, "state", "waiting")) for one in containers)]
