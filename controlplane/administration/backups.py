"""A backup is a zip file: `manifest.json`, and each table in PostgreSQL's COPY text, all from one moment.

It names the migrations that were applied, so a later release builds those tables, loads them and migrates on.
"""

import os
import time
import zipfile
from pathlib import Path
from uuid import uuid4

import orjson
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from psycopg import sql

from controlplane import crypto
from controlplane.administration import clusters
from controlplane.clusters.models import Cluster
from controlplane.db import query, snapshot
from controlplane.documents.values import Object
from controlplane.store.errors import BadRequest
from controlplane.store.models import FeedEntry, Work
from controlplane.store.revisions import OPERATOR

FORMAT = 1
PAUSE = "Restored from a backup. Read the plan, then resume the cluster."
# These describe running processes, or would sign people in.
_LEFT_OUT = {"django_migrations", "django_session", "engine_heartbeat", "engine_watch", "store_change"}
_LEFT_OUT |= {"engine_clusterlease", "engine_watcher"}
# Its trigger fills it as the sealed values are restored.
_LEFT_OUT.add("store_sealedscope")
# Only a form of a session that is left out can read one.
_LEFT_OUT.add("dashboard_receipt")


def _copy(table: str, columns: list[str], direction: str) -> sql.Composed:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    return sql.SQL("COPY {} ({}) " + direction).format(sql.Identifier(table), names)


def back_up(path: Path) -> None:
    """Whole or not at all, and readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        draft.touch(0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, snapshot():
                _dump(archive)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _dump(archive: zipfile.ZipFile) -> None:
    tables = {}
    with connection.cursor() as cursor:
        for table in sorted(set(connection.introspection.django_table_names(only_existing=True)) - _LEFT_OUT):
            tables[table] = [column.name for column in connection.introspection.get_table_description(cursor, table)]
            with (
                archive.open(table, "w", force_zip64=True) as member,
                cursor.copy(_copy(table, tables[table], "TO STDOUT")) as rows,
            ):
                for chunk in rows:
                    member.write(chunk)
    loader = MigrationExecutor(connection).loader
    manifest = {
        "format": FORMAT,
        "migrations": sorted(loader.applied_migrations.keys() & loader.graph.nodes.keys()),
        "tables": tables,
        "key": query("SELECT encrypted_digest_key FROM store_installation")[0][0],
    }
    archive.writestr("manifest.json", orjson.dumps(manifest))


def restore(path: Path) -> list[str]:
    """Into a database without tables, in one transaction. Returns the clusters, all of which are paused."""
    if connection.introspection.table_names():
        raise BadRequest("The database is not empty. Restore into a new one, before anything has migrated it.")
    try:
        with zipfile.ZipFile(path) as archive, transaction.atomic():
            query("SET LOCAL idle_in_transaction_session_timeout = 0")
            _load(archive, orjson.loads(archive.read("manifest.json")))
            call_command("migrate", verbosity=0, skip_checks=True)
            Work.objects.update(lease=None, lease_until=None)
            return [
                clusters.set_paused(OPERATOR, cluster, cluster.paused or PAUSE).name
                for cluster in Cluster.objects.all()
            ]
    except (zipfile.BadZipFile, KeyError, EOFError, orjson.JSONDecodeError):
        raise BadRequest(f"{path} is not a whole backup made by `controlplane backup`.") from None


def _load(archive: zipfile.ZipFile, manifest: Object) -> None:
    executor = MigrationExecutor(connection)
    wanted = [(app, name) for app, name in manifest["migrations"]]
    if unknown := [f"{app}.{name}" for app, name in wanted if (app, name) not in executor.loader.graph.nodes]:
        raise BadRequest(
            f"The backup needs the migration {unknown[0]}: use a later release, or the same OIDC settings."
        )
    if manifest["format"] != FORMAT:
        raise BadRequest("The backup was made by a later release.")
    crypto.decrypt(manifest["key"])
    executor.migrate(list({app: (app, name) for app, name in wanted}.values()))
    # Versions go on above any that a client may remember, so that its watch gets 410 and lists again.
    FeedEntry.objects.create(version=time.time_ns() // 1000, type="BOOKMARK", resource_uid=uuid4(), revision=0, row={})
    with connection.cursor() as cursor:
        for table, columns in manifest["tables"].items():
            with archive.open(table) as member, cursor.copy(_copy(table, columns, "FROM STDIN")) as rows:
                while chunk := member.read(1 << 20):
                    rows.write(chunk)
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        loaded = [
            model for model in apps.get_models(include_auto_created=True) if model._meta.db_table in manifest["tables"]
        ]
        for statement in connection.ops.sequence_reset_sql(no_style(), loaded):
            cursor.execute(statement)
