"""What people type to find an object, as kubectl and other tools print it."""

import re

import orjson
from django.db.models import F, Func, Q, TextField
from django.db.models.functions import Cast, Collate, Lower
from django.db.models.lookups import Contains, In

from controlplane.kinds.registry import installed

MOST_WORDS = 5
_SHORT_NAMES = {
    "cj": "cronjob",
    "cm": "configmap",
    "crd": "customresourcedefinition",
    "crds": "customresourcedefinition",
    "deploy": "deployment",
    "ds": "daemonset",
    "ep": "endpoints",
    "hpa": "horizontalpodautoscaler",
    "ing": "ingress",
    "limits": "limitrange",
    "netpol": "networkpolicy",
    "ns": "namespace",
    "pc": "priorityclass",
    "pdb": "poddisruptionbudget",
    "po": "pod",
    "pv": "persistentvolume",
    "pvc": "persistentvolumeclaim",
    "quota": "resourcequota",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sa": "serviceaccount",
    "sc": "storageclass",
    "sts": "statefulset",
    "svc": "service",
}
_COMMON_KINDS = {*_SHORT_NAMES.values(), "secret", "job", "role", "rolebinding", "clusterrole", "clusterrolebinding"}
_PLURAL_ENDINGS = {"s": "", "es": "", "ies": "y"}
_GENERATED_NAME = re.compile(r".+-[bcdfghjklmnpqrstvwxz2456789]{5}")
_RUN_PODS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob")
_NAMING = ("kind", "namespace", "name", "cluster", "message")
_SEARCHED = {"revision": ("author", "token", "operation"), "run": ("outcome", "log_id"), "event": ("reason",)}


def words_in(text: str) -> list[str]:
    return [word for word in (word.strip("\"'`,") for word in text.replace("/", " ").split()) if word][:MOST_WORDS]


def kinds_meant_by(word: str) -> set[str]:
    """In lower case, for `deploy`, `Deployments` or `deployment.apps`. Some need not exist."""
    word = word.lower().partition(".")[0]
    singulars = (word.removesuffix(end) + stem for end, stem in _PLURAL_ENDINGS.items() if word.endswith(end))
    ours = (one.parent.name.lower() for one in installed().all() if one.parent.plural == word)
    return {word, _SHORT_NAMES.get(word, word), *singulars, *ours}


def named(text: str) -> Q:
    """Resources or inventory items, for `web`, `shop/web`, `deploy/web`, `Deployment shop/web` or `services`."""
    *places, name = words_in(text) or [""]
    matches = Q(name__icontains=name) | _is_in(name)
    if _GENERATED_NAME.fullmatch(name) or any(kinds_meant_by(place) & {"pod", "replicaset"} for place in places):
        # No pod is in the inventory, but its name begins with its workload's.
        workloads = Q(kind__in=_RUN_PODS, name__in={name.rsplit("-", count)[0] for count in (1, 2)})
        others = (place for place in places if not kinds_meant_by(place) & {"pod", "replicaset"})
        return Q(matches, *map(_is_in, places)) | Q(workloads, *map(_is_in, others))
    return Q(matches, *map(_is_in, places))


def _is_in(place: str) -> Q:
    return Q(namespace=place.lower()) | Q(In(Lower(Collate("kind", "C")), sorted(kinds_meant_by(place))))


def mentioning(text: str) -> dict[str, Q]:
    """For each kind of entry, those that hold all the words.

    A diff is searched as it is stored and served. Secret values are references there, and no word is ever sealed
    to be compared with one, so a right guess finds as little as a wrong one.
    """
    known = _COMMON_KINDS | {one.parent.name.lower() for one in installed().all()}
    places = {word for path in text.split() for word in path.split("/")[:-1]}
    found = dict.fromkeys(_SEARCHED, Q())
    for word in words_in(text):
        kinds = kinds_meant_by(word)
        if word in places:
            spellings = kinds & known or kinds
        else:
            # Here `redis` is no plural, and `job.example` no kind.
            spellings = {word.lower(), *(kinds & known if word.isalpha() else ())}
        # A diff is read as JSON text.
        spellings |= {orjson.dumps(one).decode()[1:-1] for one in spellings}
        # Each costs a reading of the row, so those that hold another are left out.
        needed = [one for one in spellings if one and not any(other in one for other in spellings - {one, ""})]
        for entry in found:
            found[entry] &= Q(*(_holds(entry, one) for one in sorted(needed)), _connector=Q.OR)
    return found


def _holds(entry: str, word: str) -> Contains:
    parts = [*map(F, _NAMING + _SEARCHED[entry]), *([Cast("diff", TextField())] if entry == "revision" else [])]
    text = Func(*parts, template="concat_ws(' ', %(expressions)s)", output_field=TextField())
    # Changing the case of ASCII alone is several times as fast.
    return Contains(Lower(Collate(text, "C") if word.isascii() else text), word)
