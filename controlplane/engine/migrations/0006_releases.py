from django.db import migrations

# What a bundle holds now counts as released, so that none of its hooks runs before its objects next change.
_RELEASED = """
    UPDATE store_resource SET memory = memory || jsonb_build_object(
        'release', jsonb_build_object('generation', generation, 'isInstalled', true, 'isDone', true))
    WHERE "group" = 'controlplane.internal' AND kind IN ('Bundle', 'ClusterBundle')
      AND (deleted_at IS NOT NULL OR EXISTS (SELECT FROM engine_inventoryitem WHERE owner_id = store_resource.uid))
"""


class Migration(migrations.Migration):
    dependencies = [("engine", "0005_stored_children")]

    operations = [migrations.RunSQL(_RELEASED, migrations.RunSQL.noop)]
