"""How an Application is synced, and what its project allows it."""

from collections.abc import Iterator

from controlplane.documents.values import Object, dig
from controlplane.importing.fields import Fields, filled
from controlplane.importing.ignoring import paths_of_jq, paths_of_pointers
from controlplane.importing.originals import Key, Original, Originals

_AS_A_BUNDLE_DOES = {
    "applyoutofsynconly=true",
    "createnamespace=false",
    "failonsharedresource=true",
    "prunelast=true",
    "respectignoredifferences=true",
    "serversideapply=true",
    "skipdryrunonmissingresource=true",
    "validate=true",
}


def sync_settings(spec: Fields) -> Object:
    policy = spec.child("syncPolicy")
    automated = policy.child("automated")
    prunes, heals = automated.flag("prune"), automated.flag("selfHeal")
    if not policy.has("automated") or (automated.has("enabled") and not automated.flag("enabled")):
        policy.note("automated", "is off; once resumed, a bundle syncs, prunes and heals by itself")
    else:
        if not prunes:
            automated.note("prune", "is off; a bundle deletes what leaves its source")
        if not heals:
            automated.note("selfHeal", "is off; a bundle heals drift")
    for option in policy.texts("syncOptions"):
        if option.lower() == "createnamespace=true":
            policy.note("syncOptions", f"{option} is not carried over; the namespace must exist")
        elif option.lower() not in _AS_A_BUNDLE_DOES:
            policy.note("syncOptions", f"{option} is not carried over")
    return filled(ignoreFields=list(_ignored_fields(spec)), allowEmpty=automated.flag("allowEmpty"))


def _ignored_fields(spec: Fields) -> Iterator[Object]:
    for rule in spec.children("ignoreDifferences"):
        kind, group = rule.text("kind", "*"), rule.text("group")
        rule.note_if_set("managedFieldsManagers", "is not carried over; list the paths that the source also sets")
        rule.note_if_set("namespace", "is not carried over; the rule holds in every namespace")
        if kind == "*" and group != "*":
            rule.note("group", "is not carried over; the rule holds for every kind")
        if paths := [*paths_of_pointers(rule, "jsonPointers"), *paths_of_jq(rule, "jqPathExpressions")]:
            yield filled(kind=kind != "*" and kind, name=rule.text("name"), paths=list(dict.fromkeys(paths)))
        rule.skip("name")


def is_confined(application: Original, originals: Originals) -> bool:
    """Whether its project is known to allow no cluster-wide object."""
    name = application.spec.text("project", "default")
    home = dig(application.content, "status", "controllerNamespace") or application.key.namespace
    project = originals.get(Key("AppProject", str(home), name)) or originals.get(Key("AppProject", "argocd", name))
    if project and not dig(project.content, "spec", "clusterResourceWhitelist"):
        application.spec.note(
            "project", "allows nothing cluster-wide, so this is a Bundle, with one namespace's rights"
        )
        return True
    if name != "default":
        advice = "" if project else "; give its AppProject too, which may call for a Bundle"
        application.spec.note(
            "project", f"its limits are not carried over, and a ClusterBundle may do anything{advice}"
        )
    return False
