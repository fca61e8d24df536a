"""Why a pod does not run, from its status and its warning events.

What a container or a driver printed may quote a secret that we do not know, so none of it is copied.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from controlplane.documents.values import Object, dig

LONGEST_DETAIL = 300
_STARTING = (None, "ContainerCreating", "PodInitializing")
_PULLING = ("ErrImagePull", "ImagePullBackOff")
# How a container ends when the kubelet stops it.
_STOPPED = (0, 137, 143)
_ABSENT = re.compile(r'(?:secret|configmap) "[\w.-]+" not found|references non-existent \w+ key: [\w.-]+')
_VOLUME = re.compile(r'for volume "([\w.-]+)"')
_PROBE = re.compile(r"(Readiness|Liveness|Startup) probe (?:failed|errored)")
_PROBE_ANSWER = re.compile(r"statuscode: \d{3}\b|connection refused|deadline exceeded|timed out")
_PULL_ANSWER = re.compile(
    r"pull access denied|unauthorized|forbidden|not found|manifest unknown|no such host|too ?many ?requests"
    r"|no match for platform|x509|i/o timeout|connection refused",
    re.IGNORECASE,
)
_REFUSED_POD = re.compile(r'^.*?\b(?:pods|Pod) "[^"]*" is (?:forbidden|invalid): |^Error creating: ', re.DOTALL)

Events = Callable[[], Sequence[Object]]


@dataclass(frozen=True)
class Cause:
    text: str
    # It stays the same through restarts, back-offs and new pods, while the text may not.
    key: str


def _cause(headline: str, detail: str = "") -> Cause:
    return Cause(f"{headline}: {detail}" if detail else headline, headline)


def _in_their_words(headline: str, message: str) -> Cause:
    """For the words of Kubernetes itself, in which counts come and go."""
    detail = " ".join(message.split()).rstrip(".")[:LONGEST_DETAIL]
    return Cause(_cause(headline, detail).text, headline + re.sub(r"\d+", "", detail))


def _found(pattern: re.Pattern[str], text: str) -> str:
    return match[0] if (match := pattern.search(text)) else ""


def refusal(message: str) -> Cause:
    """Of a controller that cannot create a pod, as under a quota or Pod Security."""
    return _in_their_words("its pods are refused", _REFUSED_POD.sub("", message, count=1))


def containers_of(pod: Object) -> Iterator[tuple[str, Object]]:
    """What each is called, and its status, in the order in which they start."""
    for field, word in (("initContainerStatuses", "init container"), ("containerStatuses", "container")):
        for container in dig(pod, "status", field) or []:
            yield f"the {word} {container.get('name')}", container


def failed_run(pod: Object, container: Object) -> Object | None:
    """How it last ended, unless that was a success or it has recovered."""
    started = dig(container, "state", "running", "startedAt")
    changes = (
        one.get("lastTransitionTime") for one in dig(pod, "status", "conditions") or [] if one["type"] == "Ready"
    )
    was_ready_since = started and (next(changes, None) or "") > started
    if container.get("ready") or was_ready_since:
        return None
    ending: Object | None = dig(container, "state", "terminated")
    before: Object | None = dig(container, "lastState", "terminated")
    return ending if ending and ending.get("exitCode") else before


def cause_of(pod: Object, events: Events = tuple) -> Cause | None:
    """`events` gives its warnings, the newest first. It is called only if the status does not tell."""
    status = pod.get("status") or {}
    if status.get("phase") == "Succeeded":
        return None
    if status.get("phase") == "Failed" and status.get("reason"):
        return _cause(f"a pod was stopped ({status['reason']})")
    for condition in status.get("conditions") or []:
        if (condition.get("type"), condition.get("status")) == ("PodScheduled", "False"):
            message = condition.get("message") or condition.get("reason", "")
            return _in_their_words("a pod is unschedulable", message.partition(" preemption: ")[0])
    for name, container in containers_of(pod):
        if cause := _of_container(pod, name, container, events):
            return cause
    unready = [container for _, container in containers_of(pod) if not container.get("ready")]
    if any(dig(container, "state", "running") is not None for container in unready):
        return _first(events(), "Unhealthy")
    if unready and status.get("phase") == "Pending":
        return _first(events(), "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
    return None


def _of_container(pod: Object, name: str, container: Object, events: Events) -> Cause | None:
    waiting = dig(container, "state", "waiting") or {}
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if reason in _PULLING:
        headline = f"{name} cannot pull the image {_image(pod, container)} (ImagePullBackOff)"
        return _cause(headline, _found(_PULL_ANSWER, message).lower())
    if reason == "CreateContainerConfigError":
        return _in_their_words(f"{name} cannot be created ({reason})", message)
    if ending := failed_run(pod, container):
        if ending.get("reason") == "OOMKilled":
            return _cause(f"{name} ran out of memory (OOMKilled, exit code {ending.get('exitCode')})")
        if ending.get("exitCode") in _STOPPED and (probe := _fatal_probe(events())):
            return probe
        again = " and is restarted (CrashLoopBackOff)" if dig(pod, "spec", "restartPolicy") != "Never" else ""
        return _cause(f"{name} exited with code {ending.get('exitCode')}{again}")
    return None if reason in _STARTING else _cause(f"{name} cannot start ({reason})")


def _image(pod: Object, container: Object) -> str:
    declared = [*(dig(pod, "spec", "initContainers") or []), *(dig(pod, "spec", "containers") or [])]
    return str(next((one for one in declared if one["name"] == container.get("name")), container).get("image"))


def _fatal_probe(events: Sequence[Object]) -> Cause | None:
    return _first([one for one in events if not one.get("message", "").startswith("Readiness")], "Unhealthy")


def _first(events: Sequence[Object], *reasons: str) -> Cause | None:
    causes = [cause for event in events if event.get("reason") in reasons and (cause := cause_in(event))]
    # The kubelet follows a mount's own error with a timeout that names nothing.
    return max(causes, key=lambda cause: cause.text != cause.key, default=None)


def cause_in(event: Object) -> Cause | None:
    """What may be repeated of a warning event."""
    message = event.get("message") or ""
    match event.get("reason"):
        case "Unhealthy" if probe := _PROBE.match(message):
            container = _found(re.compile(r"(?<=\{)[\w-]+"), dig(event, "involvedObject", "fieldPath") or "")
            name = f"the container {container}" if container else "a container"
            answer = _found(_PROBE_ANSWER, message).replace("statuscode:", "HTTP")
            return _cause(f"{name} fails its {probe[1].lower()} probe", answer)
        case "FailedMount" | "FailedAttachVolume":
            volume = f"the volume {named[1]}" if (named := _VOLUME.search(message)) else "a volume"
            return _cause(f"{volume} cannot be mounted ({event['reason']})", _found(_ABSENT, message))
        case "FailedCreatePodSandBox":
            return _cause("a pod's sandbox or network cannot be set up (FailedCreatePodSandBox)")
        case "FailedCreate":
            return refusal(message)
        case "FailedScheduling":
            return _in_their_words("a pod is unschedulable", message)
    return None
