"""metal-stack's FirewallDeployment, which rolls FirewallSets as a Deployment rolls ReplicaSets."""

from reconcilers import (
    Action,
    Column,
    Kind,
    Owns,
    Provider,
    Simulator,
    Step,
    annotation_added,
    annotation_removed,
    annotations_changed,
    any_change,
    generation_changed,
    labels_changed,
)
from reconcilers.firewall import access, admission, rollout, sets, settings
from reconcilers.firewall.schema import GROUP, MAINTAIN, RECONCILE, ROLL_SET, DeploymentSpec, DeploymentStatus

provider = Provider[DeploymentSpec, DeploymentStatus](
    agent="firewall-deployment-controller",
    # Machines take longer than pods.
    progress_deadline=lambda deployment: max(settings.progress_deadline(), 600),
    parent=Kind(
        group=GROUP,
        version="v2",
        name="FirewallDeployment",
        plural="firewalldeployments",
        description="Rolls metal-stack FirewallSets, whose firewalls are physical machines.",
        spec=DeploymentSpec,
        status=DeploymentStatus,
        conditions=["Available", "Progressing", "RBACProvisioned"],
        immutable=[
            "selector",
            "template.metadata",
            "template.spec.partition",
            "template.spec.project",
            "template.spec.dnsPort",
        ],
        sensitive=["template.spec.userdata"],
        columns=[
            Column("Replicas", "spec.replicas"),
            Column("Available", "status.readyReplicas"),
            Column("Image", "spec.template.spec.image"),
        ],
    ),
    finalizer=f"{GROUP}/firewall-controller-manager",
    reaches_cluster=True,
    accounts_in=access.shoot_place,
    when=generation_changed | ((labels_changed | annotations_changed) & ~annotation_removed(MAINTAIN)),
    permissions=[*access.SEED_RULES, *access.SHOOT_RULES],
    owns=[
        Owns("v1", "Namespace"),
        Owns("v1", "ServiceAccount"),
        Owns("v1", "Secret", when=any_change),
        *(Owns(f"{access.RBAC}/v1", kind) for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")),
        Owns(
            sets.FIREWALL_SET.api_version,
            sets.FIREWALL_SET.kind,
            sensitive=("spec.template.spec.userdata",),
            when=~(annotation_added(RECONCILE) | annotation_removed(RECONCILE)),
            pruned=False,
        ),
    ],
    steps=[
        Step(
            "requests",
            default=admission.default,
            validate=admission.validate,
            validate_update=admission.validate_update,
            render=rollout.note_requests,
        ),
        Step(
            "access",
            gates=False,
            finish=access.report,
            steps=[
                Step("access-seed", render=access.seed),
                Step("access-namespace", render=access.shoot_namespace, yields_to_others=True),
                Step("access-shoot", render=access.shoot),
            ],
        ),
        Step(
            "rollout",
            finish=rollout.report,
            steps=[
                Step("strays", render=rollout.claim_strays),
                Step("set", render=rollout.render_set, observe=rollout.observe_set),
                Step(
                    "old-sets",
                    render=rollout.remove_old_sets,
                    observe=rollout.observe_removal,
                    delete=rollout.remove_all_sets,
                ),
                Step("progress", render=rollout.judge_progress),
            ],
        ),
    ],
    actions=[
        Action("request-pass", "Request a pass", RECONCILE, "A pass runs, as for the annotation reconcile."),
        Action("maintain", "Maintain", MAINTAIN, "A maintenance pass runs. It updates no image."),
        Action("roll-set", "Roll the set", ROLL_SET, "New machines replace the present ones, by the strategy."),
    ],
    simulators=[Simulator(sets.FIREWALL_SET, sets.simulated_status)],
    example={
        "template": {
            "metadata": {"labels": {"purpose": "edge"}},
            "spec": {
                "size": "small",
                "image": "firewall-ubuntu-3.0",
                "partition": "lab",
                "project": "demo",
                "networks": ["internet"],
                "controllerVersion": "v2.3.0",
                "controllerURL": "https://downloads.example.com/firewall-controller",
                "sshPublicKeys": ["ssh-ed25519 AAAA example"],
            },
        }
    },
)
