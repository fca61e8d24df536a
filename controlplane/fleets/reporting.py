"""A Fleet's status, and the one sentence that says what it waits for."""

from collections import defaultdict
from datetime import UTC, datetime

from controlplane.documents.values import timestamp
from controlplane.documents.wording import listing
from controlplane.fleets.passes import FleetPass
from controlplane.fleets.progress import Health, WaveProgress
from controlplane.fleets.schema import MemberStatus, Phase, Wave, WaveStatus
from controlplane.kinds.signals import ReportedStall, Stall, Wait
from controlplane.store.models import PRUNE_NEEDS_CONFIRMATION

LONGEST_MESSAGE = 300
LEAVING = "Leaving"
# From the most pressing.
_REASONS = (
    *(PRUNE_NEEDS_CONFIRMATION, "RolloutHalted", "RolloutUndone", "MemberFailed", "MemberRefused"),
    *("AwaitingApproval", "ClusterUnavailable", "Soaking", "Progressing", "ClusterSkipped", "NoClusters"),
)
_STALLS = _REASONS[: _REASONS.index("AwaitingApproval")]
_BY_STATE = {Health.FAILED: "MemberFailed", Health.REFUSED: "MemberRefused", Health.UNAVAILABLE: "ClusterUnavailable"}

Finding = tuple[str, str]


def report(one: FleetPass) -> None:
    """Raises Stall or Wait unless every cluster holds the newest content and is Ready."""
    one.remember()
    status, findings, leaving = one.fleet.status, _about_leavers(one), defaultdict(list)
    for member in one.leavers.values():
        leaving[one.progress.placed.get(member.ref.cluster)].append(
            MemberStatus(name=member.ref.cluster, state=LEAVING)
        )
    status.waves, cells = [], list[MemberStatus]()
    for rule in one.fleet.spec.all_waves:
        wave = one.progress.waves[rule.name]
        own = [_cell(one, cluster, wave) for cluster in one.rollout.clusters[rule.name]]
        found = _about_wave(one, rule, wave, own)
        cells, findings = cells + own, findings + [(reason, f"Wave {rule.name} {text}") for reason, text in found]
        if own or rule in one.fleet.spec.waves or leaving[rule.name]:
            status.waves.append(_wave(one, rule, wave, own + leaving[rule.name], found))
    status.clusters, status.ready = len(cells), sum(cell.state == Health.READY for cell in cells)
    status.updated = sum(cell.generation == one.fleet.generation for cell in cells)
    if not (cells or one.fleet.deleting):
        findings.append(("NoClusters", "Its clusterSelector selects no cluster"))
    elif not findings and status.updated < status.clusters:
        findings.append(("Progressing", "The newest generation has yet to start"))
    if times := list(filter(None, [one.rollout.next_time(), one.removal.not_before])):
        one.fleet.call_again(min(times) - one.now)
    if findings:
        findings.sort(key=lambda finding: _REASONS.index(finding[0]))
        reason, message = findings[0][0], listing([text for _, text in findings])
        if reason in ("RolloutHalted", "RolloutUndone"):
            raise ReportedStall(message, reason)
        raise Stall(message, reason) if reason in _STALLS else Wait(message, reason=reason)


def _cell(one: FleetPass, cluster: str, wave: WaveProgress) -> MemberStatus:
    assigned, written = one.progress.assigned.get(cluster), one.progress.written.get(cluster)
    standing = one.members.standing(cluster, assigned) if assigned else None
    obstacle = one.members.obstacle(cluster)
    health = standing.health if standing else Health.UNAVAILABLE if obstacle else Health.PENDING
    return MemberStatus(
        name=cluster,
        state=(Health.PROGRESSING if health == Health.SCALING else health).value,
        generation=(written and one.members.row_of(cluster) is not None and written.generation)
        or (assigned if health == Health.PROGRESSING else None),
        message=(standing.message if standing else obstacle)[:LONGEST_MESSAGE] or None,
        skipped=one.rollout.is_skipped(cluster, wave.target) or None,
    )


def _wave(
    one: FleetPass, rule: Wave, wave: WaveProgress, cells: list[MemberStatus], found: list[Finding]
) -> WaveStatus:
    return WaveStatus(
        name=rule.name,
        phase=wave.phase.value,
        generation=wave.target or None,
        passed_generation=wave.passed or None,
        message=f"It {listing([text for _, text in found])}" if found else None,
        soak_ends=_soak_end(rule, wave) if wave.phase == Phase.SOAKING else None,
        held_by=one.rollout.held_by.get(rule.name) or None,
        clusters=cells,
    )


def _soak_end(rule: Wave, wave: WaveProgress) -> str:
    return timestamp(datetime.fromtimestamp(wave.soaking_since + rule.soak_seconds, UTC))


def _about_wave(one: FleetPass, rule: Wave, wave: WaveProgress, cells: list[MemberStatus]) -> list[Finding]:
    generation = f"generation {wave.target}"
    if wave.phase == Phase.HALTED:
        return [("RolloutHalted", f"has halted {generation}, because {wave.failure}")]
    if wave.phase == Phase.UNDONE:
        first = "" if wave.passed else " (it has nothing earlier to go back to)"
        return [("RolloutUndone", f"has undone {generation}{first}, because {wave.failure}")]
    found: list[Finding] = []
    if wave.phase == Phase.AWAITING_APPROVAL:
        found.append(("AwaitingApproval", f"waits for approval of {generation}"))
    if wave.phase == Phase.SOAKING:
        found.append(("Soaking", f"soaks {generation} until {_soak_end(rule, wave)}"))
    if fallen := one.rollout.held_by.get(rule.name):
        found.append(("MemberFailed", f"is held by {listing(fallen)}, where {generation} has failed"))
    troubles = defaultdict(list)
    for cell in (cell for cell in cells if cell.state != Health.READY and cell.message):
        reason = "ClusterSkipped" if cell.skipped else _BY_STATE.get(Health(cell.state), "Progressing")
        troubles[reason].append(f"{cell.name} ({cell.message})")
    verbs = {"ClusterSkipped": "has skipped", "MemberFailed": "has failed in", "MemberRefused": "cannot reach"}
    return found + [
        (reason, f"{verbs.get(reason, 'waits for')} {listing(names)}") for reason, names in troubles.items()
    ]


def _about_leavers(one: FleetPass) -> list[Finding]:
    if one.fleet.spec.on_deselect == "Keep" or not one.leavers:
        return []
    if doomed := sorted(leaver.cluster for leaver in one.removal.unconfirmed):
        share = f"{len(doomed)} of its {len(one.members.rows)} members"
        return [
            (PRUNE_NEEDS_CONFIRMATION, f"{share} are deleted only after the action confirm: {', '.join(doomed[:40])}")
        ]
    return [
        (
            "Progressing",
            f"Members are yet to go from {listing(sorted(one.ref.cluster for one in one.leavers.values()))}",
        )
    ]
