from typing import Any

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import orjson
from django.db import migrations, models

from controlplane.db import as_json, query
from controlplane.store.packing import LONGEST_INLINE, MARK, PackedField

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
OBJECTS_LISTS = "(packed_content -> 'spec' -> 'objects' -> 0 -> '$blobs' -> 'lists')"
COPY_LISTS = f"(packed_content -> 'metadata' -> 'annotations' -> '{LAST_APPLIED}' -> 0 -> '$blobs' -> 'lists')"


def pack_rows(apps: Any, schema_editor: Any) -> None:
    """One value at a time, since each may be tens of megabytes."""
    query("ALTER TABLE store_revision DISABLE TRIGGER revisions_are_immutable")
    for model, name in (("Resource", "spec"), ("Resource", "annotations"), ("Revision", "content")):
        meta = apps.get_model("store", model)._meta
        field, table, key = meta.get_field(name), meta.db_table, meta.pk.column
        may_change = (
            f"octet_length({field.column}::text) > {LONGEST_INLINE} OR strpos({field.column}::text, '{MARK}') > 0"
        )
        with schema_editor.connection.chunked_cursor() as keys:
            keys.execute(f"SELECT {key} FROM {table} WHERE {may_change}")
            for (pk,) in keys:
                [(text,)] = query(f"SELECT {field.column} FROM {table} WHERE {key} = %(pk)s", {"pk": pk})
                value = orjson.loads(text)
                if (packed := field.pack(value)) is not value:
                    change = f"UPDATE {table} SET {field.column} = %(packed)s::jsonb WHERE {key} = %(pk)s"
                    query(change, {"pk": pk, "packed": as_json(packed)})
    # A table with checks pending cannot be altered, here or by a later migration of the same transaction.
    query("SET CONSTRAINTS ALL IMMEDIATE")
    query("SET CONSTRAINTS ALL DEFERRED")
    query("ALTER TABLE store_revision ENABLE TRIGGER revisions_are_immutable")


class Migration(migrations.Migration):
    dependencies = [("store", "0005_ownership_and_last_pass")]

    operations = [
        migrations.CreateModel(
            name="Blob",
            fields=[
                ("digest", models.TextField(db_collation="C", primary_key=True, serialize=False)),
                ("body", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="BlobList",
            fields=[
                ("digest", models.TextField(db_collation="C", primary_key=True, serialize=False)),
                ("members", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("names", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fastupdate=False, fields=["members"], name="lists_by_member"
                    )
                ]
            },
        ),
        # Under new names, so that a process of an earlier release fails and never takes a reference for the objects.
        migrations.AlterField(
            "resource",
            "spec",
            PackedField(db_column="packed_spec", default=dict, paths=[("objects",), ("template", "spec", "objects")]),
        ),
        migrations.AlterField("resource", "annotations", PackedField(default=dict, paths=[(LAST_APPLIED,)])),
        migrations.AlterField(
            "revision",
            "content",
            PackedField(
                db_column="packed_content",
                paths=[
                    ("spec", "objects"),
                    ("spec", "template", "spec", "objects"),
                    ("metadata", "annotations", LAST_APPLIED),
                ],
            ),
        ),
        migrations.RunSQL(
            """CREATE OR REPLACE FUNCTION store_refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
               DECLARE
                   rest store_revision := NEW;
               BEGIN
                   rest.packed_content := OLD.packed_content; rest.diff := OLD.diff; rest.message := OLD.message;
                   rest.erased_at := OLD.erased_at; rest.erased_by := OLD.erased_by;
                   IF current_setting('controlplane.erasing', true) = 'on' AND rest = OLD AND OLD.erased_at IS NULL AND (
                       NEW.erased_at IS NOT NULL AND NEW.erased_by <> ''
                           AND NEW.packed_content = '{}' AND NEW.diff = '[]' AND NEW.message = ''
                       OR NEW.erased_at IS NULL AND NEW.erased_by = '' AND OLD.diff @> NEW.diff AND NEW.packed_content IN (
                           OLD.packed_content,
                           OLD.packed_content #- '{metadata,annotations,kubectl.kubernetes.io/last-applied-configuration}',
                           OLD.packed_content #- '{metadata,annotations,kubernetes.io/change-cause}'))
                   THEN
                       RETURN NEW;
                   END IF;
                   RAISE EXCEPTION 'a revision cannot be changed';
               END $$"""
        ),
        migrations.RunPython(pack_rows),
        # For an erasure, which asks whether any revision still names a list.
        migrations.RunSQL(
            [
                f"CREATE INDEX {name} ON store_revision USING gin ({lists}) WITH (fastupdate = off) WHERE {lists} IS NOT NULL"
                for name, lists in (("revisions_by_objects", OBJECTS_LISTS), ("revisions_by_last_applied", COPY_LISTS))
            ]
        ),
    ]
