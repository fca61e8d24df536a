from django.db import migrations

# For a bundle that is held up, the last generation whose steps ran. A change since then has yet to meet its hooks.
_APPLIED = """
    SELECT max(run.generation) FROM engine_run AS run
    WHERE run.resource_uid = store_resource.uid AND store_resource.deleted_at IS NULL
      AND run.outcome NOT IN ('Paused', 'Unknown') AND run.steps @? '$[*] ? (@.outcome != "Skipped")'
      AND ((status ->> 'observedGeneration')::bigint < store_resource.generation OR status @? '$.conditions[*] ? (
        @.type == "Ready" && (@.status == "Unknown" || @.reason == "Paused" || @.reason == "DependencyNotReady"))')
"""
# What a bundle holds now counts as released, so that none of its hooks runs before its objects next change.
_RELEASED = f"""
    UPDATE store_resource SET memory = memory || jsonb_build_object('release', jsonb_build_object(
        'generation', coalesce(({_APPLIED}), generation), 'isInstalled', true, 'isDone', true))
    WHERE "group" = 'controlplane.internal' AND kind IN ('Bundle', 'ClusterBundle')
      AND (deleted_at IS NOT NULL OR EXISTS (SELECT FROM engine_inventoryitem WHERE owner_id = store_resource.uid))
"""


class Migration(migrations.Migration):
    dependencies = [("engine", "0005_stored_children")]

    operations = [migrations.RunSQL(_RELEASED, migrations.RunSQL.noop)]
