"""What must hold for Fleets and bundles from Git. It reads the clusters and the database itself."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from benchmarks.faults.checker import OWNER, Checker
from benchmarks.faults.rollouts import CANARY, JOB, PROD, SPACE, Rollouts
from benchmarks.faults.world import CONFIG_MAP
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.following import Follower, Listener, Name
from controlplane.documents.values import Object, dig

_RESOURCES = f"""
    SELECT cluster.name, kind, resource.name, resource.labels ->> 'version', state, status -> 'conditions' -> 0
    FROM store_resource AS resource JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
    WHERE kind = 'Fleet' OR namespace = '{SPACE}'
"""
_REVISIONS = f"""
    SELECT resource_uid::text, generation, cluster, name, operation, details, packed_content FROM store_revision
    WHERE kind = 'Fleet' OR namespace = '{SPACE}' ORDER BY resource_uid, number
"""


class _Hooks(Listener):
    def __init__(self) -> None:
        # By bundle and release.
        self.runs: dict[tuple[str, str], set[str]] = defaultdict(set)

    def changed(self, objects: dict[Name, Object | None]) -> None:
        for metadata in (live["metadata"] for live in objects.values() if live):
            self.runs[metadata["labels"][OWNER], metadata["labels"]["release"]].add(metadata["uid"])


class RolloutChecker(Checker):
    """From its creation it also notes every hook's Job, since the next run replaces it."""

    def __init__(self, rollouts: Rollouts) -> None:
        super().__init__(rollouts.world)
        self._rollouts, self._hooks = rollouts, _Hooks()
        self._clusters = {one.name: ClusterClient(one.endpoint) for one in self._lab.stack.sandboxes}
        for client in self._clusters.values():
            follower = Follower(client, JOB, self._hooks, 25, debounces=False)
            threading.Thread(target=follower.run, args=[threading.Event()], daemon=True).start()

    def unsettled(self) -> list[str]:
        problems, wanted = super().unsettled(), dict[tuple[str, str], Object]()
        for cluster, kind, name, version, state, ready in self._lab.rows(_RESOURCES):
            if state != "Ready":
                problems.append(f"{kind} {name} in {cluster} is {state}: {ready['message']}")
            data = {"version": f"v{version}"} | ({} if name == "inline" else {"commit": str(self._rollouts.commits)})
            if kind == "Fleet" or name == "alone":
                wanted |= {(place, name): data for place in (self._clusters if kind == "Fleet" else [cluster])}
        held = {
            (cluster, live["metadata"]["name"]): live["data"]
            for cluster, client in self._clusters.items()
            for live in next(client.pages(CONFIG_MAP, SPACE, OWNER))["items"]
        }
        differing = (key for key in sorted(wanted | held) if wanted.get(key) != held.get(key))
        return problems + [f"{' has '.join(key)} as {held.get(key)}, not {wanted.get(key)}" for key in differing]

    def lasting(self) -> Iterator[str]:
        yield from super().lasting()
        contents, approvals = dict[tuple[str, int], tuple[str, ...]](), []
        releases = defaultdict[str, list[str]](list)
        for uid, generation, cluster, name, operation, details, content in self._lab.rows(_REVISIONS):
            if spec := dig(content, "spec"):
                version = dig(content, "metadata", "labels", "version")
                contents[uid, generation] = cluster, name, version, dig(spec, "source", "git", "ref")
                releases[uid] += [one["metadata"]["labels"]["release"] for one in self._hooks_in(spec)]
            approvals += [(uid, details["generation"])] if operation == "approve" else []
        for metadata in (answer["metadata"] for answer in self._rollouts.acknowledged):
            if metadata["labels"]["version"] not in contents.get((metadata["uid"], metadata["generation"]), ()):
                yield f"an acknowledged write to {metadata['name']} is not in the history"
        yield from dict.fromkeys(self._out_of_turn(contents, {contents[key][2] for key in approvals}))
        # An undo, and a retry after it, each bring a release back.
        due = Counter((uid, release) for uid, sequence in releases.items() for release, _ in groupby(sequence))
        for key, jobs in list(self._hooks.runs.items()):
            if len(jobs) > due[key]:
                yield f"the hook of {key} ran {len(jobs)} times, not {due[key]}"

    def _hooks_in(self, spec: Object) -> list[Object]:
        return [one for one in self._whole(spec).get("objects") or [] if one["kind"] == JOB.kind]

    def _out_of_turn(self, contents: dict[tuple[str, int], tuple[str, ...]], approved: set[str]) -> Iterator[str]:
        """The revisions say what each generation of a member held, and the feed in which order things were stored."""
        proven = set()
        for uid, row in self._lab.rows('SELECT resource_uid::text, "row" FROM store_change ORDER BY version'):
            if (row["kind"], row["namespace"]) != ("Bundle", SPACE) or row["name"] == "alone":
                continue
            (cluster, name, version, commit), ready = contents[uid, row["generation"]], row["status"]["conditions"][0]
            if cluster == CANARY and (ready["status"], ready["observedGeneration"]) == ("True", row["generation"]):
                proven.add((version, commit))
            if cluster == PROD and CANARY in self._clusters and (version, commit) not in proven:
                yield f"{name} gave the later wave version {version} at {commit} before the canary was Ready with it"
            if cluster == PROD and version not in approved:
                yield f"{name} gave the later wave version {version} without an approval"

    def coverage(self) -> str:
        rollouts, hooks = self._rollouts, sum(map(len, list(self._hooks.runs.values())))
        decisions = ", ".join(f"{name} {times}" for name, times in sorted(Counter(rollouts.decisions).items()))
        return (
            f"{super().coverage()}; for Fleets and sources, {len(rollouts.acknowledged)} edits "
            f"({len(rollouts.broken)} broken), {rollouts.commits} commits, {hooks} hooks, {decisions}"
        )
