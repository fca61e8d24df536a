"""An Application as bundles: one for each source that makes objects."""

from controlplane.documents.values import dig
from controlplane.importing.argo import policy
from controlplane.importing.argo.sources import Context, git_of, is_chart, source_of
from controlplane.importing.bundles import ARGO_NAMESPACE, Draft, name_for
from controlplane.importing.fields import Fields
from controlplane.importing.locations import without_credentials
from controlplane.importing.originals import Original, Originals

_LOCAL = ("", "in-cluster", "https://kubernetes.default.svc", "https://kubernetes.default.svc.cluster.local")


def drafts_of(application: Original, originals: Originals) -> list[Draft]:
    spec, key = application.spec, application.key
    application.top.skip("operation")
    spec.refuse_if_set("sourceHydrator", "a bundle hydrates nothing; name the dry source as spec.source")
    destination = spec.child("destination")
    namespace = destination.text("namespace")
    refs = {
        f"${one.text('ref')}": git_of(one) for one in spec.children("sources") if one.text("ref") and not is_chart(one)
    }
    context = Context(key.name, namespace, _variables(application, namespace), refs)
    settings, is_confined = policy.sync_settings(spec), policy.is_confined(application, originals)
    is_remote, sources = _is_remote(destination), _sources(application)
    if len(sources) > 1:
        spec.note("sources", "each becomes a bundle; they share no waves, and none may override another's object")
    drafts = []
    for number, (source, detected) in sources.items():
        name = name_for(key, f"source-{number}" if len(sources) > 1 else "")
        content = {"source": source_of(source, context, name, detected)} | settings
        drafts.append(Draft(key, name, namespace or "default", content, is_confined, is_remote))
    return drafts


def _sources(application: Original) -> dict[int, tuple[Fields, str]]:
    """By position, those that make objects, each with the type that Argo CD found it to be."""
    spec, status = application.spec, application.content.get("status")
    listed = spec.children("sources")
    if listed:
        spec.note_if_set("source", "is left out, as Argo CD ignores it beside sources")
        types = dig(status, "sourceTypes")
        detected = dict(enumerate(types if isinstance(types, list) else [], 1))
        sources = {}
        for number, source in enumerate(listed, 1):
            if source.text("path") or is_chart(source):
                sources[number] = source, str(detected.get(number) or "")
            elif source.text("ref"):
                source.skip("name")
            else:
                source.refuse("", "needs a path, a chart or a ref")
    else:
        sources = {1: (spec.child("source"), str(dig(status, "sourceType") or ""))} if spec.child("source") else {}
    if not sources and not spec.has("sourceHydrator"):
        spec.refuse("", "names no source that makes objects")
    return sources


def _variables(application: Original, namespace: str) -> dict[str, str]:
    _, own, name = application.key
    home = dig(application.content, "status", "controllerNamespace") or own or ARGO_NAMESPACE
    return {
        "ARGOCD_APP_NAME": name if own in ("", home) else f"{own}_{name}",
        "ARGOCD_APP_NAMESPACE": namespace,
        "ARGOCD_APP_PROJECT_NAME": application.spec.text("project", "default"),
    }


def _is_remote(destination: Fields) -> bool:
    remote = [key for key in ("server", "name") if destination.text(key).rstrip("/").removesuffix(":443") not in _LOCAL]
    for key in remote:
        cluster = without_credentials(destination.text(key))
        destination.note(key, f"is {cluster}, not Argo CD's own cluster; apply the bundle to that one")
    return bool(remote)
