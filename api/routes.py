"""The routes that the URLs and the OpenAPI document are both made from."""

from api import (
    accounts,
    actions,
    clusters,
    history,
    manifests,
    metrics,
    notifiers,
    repositories,
    resources,
    rollouts,
    users,
    webhooks,
)
from api.base import View

# Below a kind's plural.
OF_A_KIND: dict[str, type[View]] = {
    "": resources.Collection,
    "/<name>": resources.Item,
    "/<name>/revisions": history.Revisions,
    "/<name>/erase": history.Erase,
    "/<name>/runs": history.Runs,
    "/<name>/events": history.Events,
    "/<name>/children": history.Children,
    "/<name>/plan": manifests.StoredPlan,
    "/<name>/objects": manifests.Objects,
    "/<name>/rollback": actions.Rollback,
    "/<name>/restore": actions.Restore,
    "/<name>/pause": actions.Pause,
    "/<name>/resume": actions.Resume,
    "/<name>/reconcile": actions.Reconcile,
    "/<name>/confirm": actions.Confirm,
    "/<name>/abandon": actions.Abandon,
}

OF_A_FLEET: dict[str, type[View]] = {
    "/<name>/approve": rollouts.Approve,
    "/<name>/retry": rollouts.Retry,
    "/<name>/skip": rollouts.Skip,
    "/<name>/undo": rollouts.Undo,
}

GENERAL: dict[str, type[View]] = {
    "clusters": clusters.Clusters,
    "clusters/<cluster>": clusters.OneCluster,
    "clusters/<cluster>/check": clusters.Check,
    "clusters/<cluster>/pause": clusters.Pause,
    "clusters/<cluster>/resume": clusters.Resume,
    "clusters/<cluster>/apply": manifests.Apply,
    "clusters/<cluster>/plan": manifests.Plan,
    "fleet/apply": manifests.Apply,
    "fleet/plan": manifests.Plan,
    "progress": manifests.Progress,
    "repositories": repositories.Repositories,
    "repositories/<repository>": repositories.OneRepository,
    "repositories/<repository>/check": repositories.Check,
    "repositories/<repository>/webhook": webhooks.Push,
    "notifiers": notifiers.Notifiers,
    "notifiers/<notifier>": notifiers.OneNotifier,
    "notifiers/<notifier>/test": notifiers.Test,
    "notifiers/<notifier>/deliveries": notifiers.Deliveries,
    "history": history.Everything,
    "users": users.Users,
    "users/<name>/unlock": users.Unlock,
    "users/<path:name>": users.OneUser,
    "groups": users.Groups,
    "groups/<path:name>": users.OneGroup,
    "grants": accounts.Grants,
    "grants/<int:id>": accounts.OneGrant,
    "tokens": accounts.Tokens,
    "tokens/<int:id>": accounts.OneToken,
    "metrics": metrics.Metrics,
}
