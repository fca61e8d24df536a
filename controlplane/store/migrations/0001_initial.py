import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import controlplane.db


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clusters", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                ("version", models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ("time", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("type", models.TextField()),
                ("resource_uid", models.UUIDField(db_index=True)),
                ("revision", models.PositiveBigIntegerField()),
                ("row", controlplane.db.JsonField()),
            ],
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("encrypted_digest_key", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Resource",
            fields=[
                ("uid", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("group", models.TextField()),
                ("version", models.TextField()),
                ("kind", models.TextField()),
                ("plural", models.TextField()),
                ("namespace", models.TextField(blank=True, db_collation="C")),
                ("name", models.TextField(db_collation="C")),
                ("labels", controlplane.db.JsonField(default=dict)),
                ("annotations", controlplane.db.JsonField(default=dict)),
                ("finalizers", controlplane.db.JsonField(default=list)),
                ("spec", controlplane.db.JsonField(default=dict)),
                ("status", controlplane.db.JsonField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("Ready", "Ready"),
                            ("Reconciling", "Reconciling"),
                            ("Failing", "Failing"),
                            ("Stalled", "Stalled"),
                            ("Paused", "Paused"),
                            ("Terminating", "Terminating"),
                            ("Unknown", "Unknown"),
                        ],
                        max_length=20,
                    ),
                ),
                ("memory", controlplane.db.JsonField(default=dict)),
                ("claim", controlplane.db.JsonField(default=dict)),
                ("generation", models.PositiveBigIntegerField(default=1)),
                ("revision", models.PositiveBigIntegerField(default=0)),
                ("resource_version", models.PositiveBigIntegerField(default=0)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("deleted_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="resources",
                        to="clusters.cluster",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="owned",
                        to="store.resource",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SealedValue",
            fields=[
                ("reference", models.TextField(primary_key=True, serialize=False)),
                ("scope", models.TextField(db_index=True)),
                ("encrypted", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("field", models.TextField()),
                ("provided", models.BooleanField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="clusters.cluster",
                    ),
                ),
                (
                    "resource",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dependencies", to="store.resource"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("resource_uid", models.UUIDField()),
                ("cluster", models.TextField()),
                ("group", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("time", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), db_index=True)),
                ("number", models.PositiveBigIntegerField()),
                (
                    "operation",
                    models.CharField(
                        choices=[
                            ("create", "Create"),
                            ("update", "Update"),
                            ("rollback", "Rollback"),
                            ("restore", "Restore"),
                            ("pause", "Pause"),
                            ("resume", "Resume"),
                            ("delete", "Delete"),
                            ("abandon", "Abandon"),
                        ],
                        max_length=20,
                    ),
                ),
                ("generation", models.PositiveBigIntegerField()),
                ("content", controlplane.db.JsonField()),
                ("diff", controlplane.db.JsonField(default=list)),
                ("author", models.TextField()),
                ("channel", models.TextField()),
                ("message", models.TextField(blank=True)),
            ],
            options={
                "indexes": [models.Index(fields=["name", "namespace", "kind"], name="revision_by_name")],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("resource_uid"), models.F("number"), name="one_revision_per_number"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Work",
            fields=[
                (
                    "resource",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="work",
                        serialize=False,
                        to="store.resource",
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("priority", models.SmallIntegerField(default=0)),
                (
                    "triggers",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                (
                    "claimed_triggers",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("failures", models.PositiveIntegerField(default=0)),
                ("lease", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("passes", models.PositiveBigIntegerField(default=0)),
                ("passed_at", models.DateTimeField(null=True)),
                (
                    "passed_by",
                    models.TextField(db_default="", help_text="The versions of the code that ran the last pass."),
                ),
                ("verified_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clusters.cluster",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="resource",
            constraint=models.UniqueConstraint(
                models.F("cluster"),
                models.F("group"),
                models.F("kind"),
                models.F("namespace"),
                models.F("name"),
                name="one_resource_per_name",
            ),
        ),
        migrations.AddIndex(
            model_name="dependency",
            index=models.Index(fields=["name", "namespace", "kind", "cluster"], name="dependents"),
        ),
        migrations.AddIndex(
            model_name="work",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["cluster", "priority", "due_at"],
                name="work_owed",
            ),
        ),
        migrations.RunSQL(
            [
                """CREATE FUNCTION store_refuse_update() RETURNS trigger LANGUAGE plpgsql
                   AS $$ BEGIN RAISE EXCEPTION 'a revision cannot be changed'; END $$""",
                """CREATE TRIGGER revisions_are_immutable BEFORE UPDATE ON store_revision
                   FOR EACH ROW EXECUTE FUNCTION store_refuse_update()""",
            ],
            "DROP FUNCTION store_refuse_update CASCADE",
        ),
        # Deferred, so that the lock is held from the COMMIT to its end and never while a client is thinking.
        migrations.RunSQL(
            [
                """CREATE FUNCTION store_record_change() RETURNS trigger LANGUAGE plpgsql AS $$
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
                               'finalizers', latest.finalizers, 'status', latest.status, 'state', latest.state,
                               'generation', latest.generation,
                               'created_at', latest.created_at, 'deleted_at', latest.deleted_at));
                       UPDATE store_resource SET resource_version = next_version WHERE uid = latest.uid;
                       RETURN NULL;
                   END $$""",
                """CREATE CONSTRAINT TRIGGER changes_are_fed
                   AFTER INSERT OR DELETE OR UPDATE OF status, revision ON store_resource
                   DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION store_record_change()""",
            ],
            "DROP FUNCTION store_record_change CASCADE",
        ),
    ]
