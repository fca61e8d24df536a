"""Registers the light stand-ins, and gives each a copy of the sandbox's resources, as if their passes had run.

Real passes over 100,000 resources would take a quarter of an hour. The copies have no history. Their last passes and
deep resyncs are spread over the default periods, so that both come at their steady rates from the start.
"""

import secrets
import sys
from pathlib import Path
from typing import Any

import django
import orjson
from django.conf import settings
from django.db import connection, transaction

from benchmarks.speed.light_stand_ins import identity_of, owner_uid

django.setup()

from controlplane import db  # noqa: E402
from controlplane.apply import managed_fields, quirks  # noqa: E402
from controlplane.clusters.endpoint import Credentials, Endpoint  # noqa: E402
from controlplane.clusters.models import Cluster, Reachability  # noqa: E402
from controlplane.engine.models import InventoryItem  # noqa: E402
from controlplane.engine.watching.upkeep import match_watches_to_need  # noqa: E402
from controlplane.store.installation import identity  # noqa: E402
from controlplane.store.models import Resource, Work  # noqa: E402

_OBSERVED = """jsonb_set(observed, '{labels,controlplane.internal/owner}', to_jsonb(copy.label))
    || jsonb_build_object('fingerprint', copy.fingerprint)"""
_AGO = "now() - random() * interval '{}s'"


def _register(ports: list[int], authority: str) -> list[Cluster]:
    clusters = []
    for number, port in enumerate(ports):
        cluster = Cluster(name=f"stand-in-{number}", identity=identity_of(number), health=Reachability.REACHABLE)
        # No two authorities are the same text, so no TLS context is shared. Tokens are as long as real ones.
        credentials = Credentials(secrets.token_urlsafe(700))
        cluster.set_endpoint(Endpoint(f"https://127.0.0.1:{port}", f"{cluster}\n{authority}", "", credentials))
        clusters.append(cluster)
    return Cluster.objects.bulk_create(clusters)


def _note_copies(clusters: list[Cluster], objects: list[tuple[int, str, str]]) -> None:
    """What depends on the owner's uid."""
    digest, items = identity().digest, {str(item.owner_id): item for item in InventoryItem.objects.all()}
    columns = "sample uuid, cluster bigint, uid uuid, manifest text, fingerprint text, label text"
    db.query(f"CREATE TEMPORARY TABLE copy ({columns})")
    samples = []
    for number, owner, text in objects:
        live, item = orjson.loads(text), items[owner]
        fields, ignore = managed_fields.our_fields(live), quirks.filled_in_by_the_cluster(item.type, live)
        content = item.applied_manifest.partition(".")[0]
        assert item.applied_manifest == f"{content}.{digest([owner, ignore])[:8]}", "the digest has changed its form"
        [label] = (path for path, value in fields.items() if value == owner)
        samples.append((number, owner, content, ignore, fields, label))
    with connection.cursor() as cursor, cursor.copy("COPY copy FROM STDIN") as rows:
        for place, cluster in enumerate(clusters):
            for number, owner, content, ignore, fields, label in samples:
                uid = owner_uid(place, number)
                digests = f"{content}.{digest([uid, ignore])[:8]}", digest(fields | {label: uid}), digest(uid)[:12]
                rows.write_row((owner, cluster.pk, uid, *digests))


def _copy(model: Any, key: str, **values: str) -> None:
    values |= {key: "copy.uid", "cluster_id": "copy.cluster"}
    columns = [field.column for field in model._meta.concrete_fields if field.column != "id"]
    listed, table = ", ".join(f'"{column}"' for column in columns), model._meta.db_table
    chosen = ", ".join(values.get(column, f'original."{column}"') for column in columns)
    db.query(
        f"INSERT INTO {table} ({listed}) SELECT {chosen} FROM copy JOIN {table} AS original ON original.{key} = sample"
    )


def main(folder: Path) -> None:
    content = orjson.loads((folder / "stand-ins.json").read_bytes())
    with transaction.atomic():
        # No watch of our API is to hear of these.
        db.query("SET LOCAL session_replication_role = replica")
        clusters = _register(orjson.loads((folder / "stand-in-ports.json").read_bytes()), content["authority"])
        db.query(f"UPDATE clusters_cluster SET next_probe_at = {_AGO.format(600)} WHERE name ^@ 'stand-in-'")
        _note_copies(clusters, list(content["objects"].values()))
        _copy(Resource, "uid")
        ages = {"passed_at": settings.RESYNC_SECONDS, "verified_at": settings.DEEP_RESYNC_SECONDS}
        _copy(Work, "resource_id", **{column: _AGO.format(seconds) for column, seconds in ages.items()})
        digests = {"applied_manifest": "copy.manifest", "applied_fingerprint": "copy.fingerprint"}
        _copy(InventoryItem, "owner_id", observed=_OBSERVED, **digests)
    db.query("VACUUM ANALYZE")
    match_watches_to_need()


main(Path(sys.argv[1]))
