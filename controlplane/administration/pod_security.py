"""What whoever grants a namespace should know about the pods that its holder could run there."""

from concurrent.futures import ThreadPoolExecutor

from django.utils.text import get_text_list

from controlplane.accounts.models import Grant, Role
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.models import Cluster
from controlplane.store import containment

# All are asked at once, so the answer takes as long as the slowest.
MOST_ASKED = 50
_NAMED = 5


def warning_for(grant: Grant) -> str:
    if not grant.namespace or grant.role not in (Role.EDIT, Role.ADMIN):
        return ""
    if grant.kind not in ("", *containment.running_kinds()):
        return ""
    clusters = [grant.cluster] if grant.cluster else list(Cluster.objects.all())
    with ThreadPoolExecutor(MOST_ASKED) as pool:
        asked = clusters[:MOST_ASKED]
        answers = dict(zip(asked, pool.map(lambda one: _is_enforced(one, grant.namespace), asked), strict=True))
    sentences = []
    if lacking := [cluster for cluster in clusters if answers.get(cluster) is False]:
        effect = "its pods can reach the nodes" if grant.trusted else "this grant cannot save Bundles there"
        sentences.append(
            f"The namespace {grant.namespace} does not enforce Pod Security in {_listed(lacking)}, so {effect}. "
            f"Label it {containment.ENFORCE}=baseline."
        )
    if unknown := [cluster for cluster in clusters if answers.get(cluster) is None]:
        sentences.append(f"Whether {grant.namespace} enforces Pod Security was not checked in {_listed(unknown)}.")
    return " ".join(sentences)


def _is_enforced(cluster: Cluster, namespace: str) -> bool | None:
    try:
        with cluster.glance() as client:
            return containment.enforces_pod_security(client, namespace)
    except ClusterError:
        return None


def _listed(clusters: list[Cluster]) -> str:
    rest = [f"{len(clusters) - _NAMED} more"] if len(clusters) > _NAMED else []
    return str(get_text_list([*(cluster.name for cluster in clusters[:_NAMED]), *rest], "and"))
