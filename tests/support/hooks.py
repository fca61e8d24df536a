"""Hooks and waves for tests, and what became of them."""

from tests.support.objects import JOB, POD, job

HELM, ARGO, WAVE = "helm.sh/hook", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"
RETRY, SKIP = "hooks.controlplane.internal/retry", "hooks.controlplane.internal/skip"


def helm(events, policy=None, weight=None, **more):
    given = {HELM: events, f"{HELM}-delete-policy": policy, f"{HELM}-weight": weight and str(weight)}
    return {"annotations": {key: value for key, value in given.items() if value} | more}


def argo(events, policy=None, wave=None):
    given = {ARGO: events, f"{ARGO}-delete-policy": policy, WAVE: wave and str(wave)}
    return {"annotations": {key: value for key, value in given.items() if value}}


def wave(number):
    return {"annotations": {WAVE: str(number)}}


def hook_job(name, metadata, **options):
    return job(name, metadata, backoffLimit=0, **options)


def generated(manifest):
    metadata = dict(manifest["metadata"])
    return manifest | {"metadata": {"generateName": metadata.pop("name")} | metadata}


def writes(proxy, since=0):
    """What the engine really wrote, as `+name` for an apply and `-name` for a deletion."""
    real = [
        one for one in proxy.writes[since:] if "dryRun" not in one.path and "/rolebindings/controlplane" not in one.path
    ]
    signs = [("-" if one.method == "DELETE" else "+" if "force=true" in one.path else "~", one.path) for one in real]
    return [sign + path.partition("?")[0].rpartition("/")[2] for sign, path in signs]


def pod_of(harness, name):
    """The pod of the Job that now has this name, once it has one."""

    def find():
        live = harness.cluster.get(JOB, name)
        return live and harness.cluster.find(POD, f"controller-uid={live['metadata']['uid']}")

    return harness.until(find)[0]


def finish(harness, name):
    harness.cluster.start_pods([pod_of(harness, name)])


def fail(harness, name):
    state = {"terminated": {"exitCode": 3}}
    container = {"name": "app", "image": "app:1", "imageID": "", "restartCount": 0, "ready": False, "state": state}
    status = {"phase": "Failed", "containerStatuses": [container]}
    harness.cluster.patch(POD, pod_of(harness, name)["metadata"]["name"], {"status": status}, subresource="status")


def until_reason(harness, app, reason, words=""):
    def condition():
        ready = harness.condition(app)
        is_current = ready["observedGeneration"] == harness.get(app)["metadata"]["generation"]
        return is_current and ready["reason"] == reason and words in ready["message"] and ready

    try:
        return harness.until(condition, 30)["message"]
    except AssertionError:
        raise AssertionError(f"no {reason}: {harness.condition(app)}") from None


def until_gone(harness, app):
    def is_gone():
        harness.cluster.start_pods()
        return harness.get(app) is None

    harness.until(is_gone)


def stages_of(harness, app):
    return {stage["name"]: stage["state"] for stage in harness.get(app)["status"]["release"]["stages"]}
