from django.db import migrations

# A watch that selects by state must know what a change has left.
_RECORD_CHANGE = """
    CREATE OR REPLACE FUNCTION store_record_change() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        latest store_resource;
        next_version bigint;
    BEGIN
        IF TG_OP = 'DELETE' THEN latest := OLD; ELSE latest := NEW; END IF;
        PERFORM pg_advisory_xact_lock(1717921124);
        SELECT coalesce(max(version), 0) + 1 INTO next_version FROM store_change;
        INSERT INTO store_change (version, type, resource_uid, revision, "row") VALUES (
            next_version,
            CASE TG_OP WHEN 'INSERT' THEN 'ADDED' WHEN 'UPDATE' THEN 'MODIFIED' ELSE 'DELETED' END,
            latest.uid, latest.revision,
            jsonb_build_object(
                'cluster', (SELECT name FROM clusters_cluster WHERE id = latest.cluster_id),
                'group', latest.group, 'version', latest.version, 'kind', latest.kind,
                'namespace', latest.namespace, 'name', latest.name,
                'labels', latest.labels, 'former_labels', OLD.labels,
                'finalizers', latest.finalizers, 'status', latest.status,
                'state', latest.state, 'former_state', OLD.state,
                'generation', latest.generation,
                'created_at', latest.created_at, 'deleted_at', latest.deleted_at));
        UPDATE store_resource SET resource_version = next_version WHERE uid = latest.uid;
        RETURN NULL;
    END $$
"""


class Migration(migrations.Migration):
    dependencies = [("store", "0011_fleets")]

    operations = [migrations.RunSQL([_RECORD_CHANGE], migrations.RunSQL.noop)]
