"""The peer: an async kopf operator that applies a parent's children, stores status and heals deletions."""

import os
import ssl
from typing import Any

import aiohttp
import kopf

from benchmarks.speed.workload import APPLY, children, path_of

PARENT = ("bench.example", "v1", "apps")
OWNED = {"bench.example/owned": "true"}
SERVER, TOKEN, AUTHORITY = (os.environ[f"BENCH_{name}"] for name in ("SERVER", "TOKEN", "CA"))


@kopf.on.login()
async def log_in(**_: Any) -> kopf.ConnectionInfo:
    return kopf.ConnectionInfo(server=SERVER, token=TOKEN, ca_path=AUTHORITY)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    # Posting each log line as an Event would only slow it down.
    settings.posting.enabled = False
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=AUTHORITY), limit=16)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": APPLY}
    memo.session = aiohttp.ClientSession(SERVER, connector=connector, headers=headers)


@kopf.on.cleanup()
async def stop(memo: Any, **_: Any) -> None:
    await memo.session.close()


async def _apply(session: aiohttp.ClientSession, parent: Any, kind: str | None = None) -> None:
    for child in children(parent["metadata"]["namespace"], parent["metadata"]["name"], parent["spec"]["version"]):
        if kind in (None, child["kind"]):
            kopf.append_owner_reference(child, owner=parent)
            kopf.label(child, OWNED)
            async with session.patch(f"{path_of(child)}?fieldManager=bench&force=true", json=child) as response:
                response.raise_for_status()
                await response.read()


@kopf.on.create(*PARENT)
@kopf.on.update(*PARENT)
@kopf.on.resume(*PARENT)
async def reconcile(body: kopf.Body, patch: kopf.Patch, memo: Any, **_: Any) -> None:
    await _apply(memo.session, body)
    patch.status["observedGeneration"] = body["metadata"]["generation"]


@kopf.index(*PARENT)
async def parents(namespace: str | None, name: str | None, body: kopf.Body, **_: Any) -> dict[Any, kopf.Body]:
    return {(namespace, name): body}


@kopf.on.event("v1", "serviceaccounts", labels=OWNED)
@kopf.on.event("v1", "services", labels=OWNED)
@kopf.on.event("apps", "v1", "deployments", labels=OWNED)
async def heal(event: kopf.RawEvent, body: kopf.Body, memo: Any, **known: Any) -> None:
    if event["type"] == "DELETED":
        for parent in known["parents"].get((known["namespace"], known["name"]), []):
            await _apply(memo.session, parent, body["kind"])
