"""The Ignition config that hands a firewall its two kubeconfigs. It exists only in memory and in the set."""

import base64
import json
from urllib.parse import quote

from reconcilers import Object, ObjectType, Wait, dig
from reconcilers.firewall import access, settings
from reconcilers.firewall.schema import Deployment

_FOLDER = "/etc/firewall-controller"


def generate(deployment: Deployment) -> str:
    """Only from Secrets that this deployment owns: a namesake's token is not ours to hand out."""
    secrets = {ref.name: live for ref, live in deployment.read_owned(ObjectType("v1", "Secret"))}
    servers = {
        "seed": settings.text("SEED_API_URL") or deployment.server(),
        "shoot": settings.text("SHOOT_API_URL") or deployment.server(settings.text("SHOOT_CLUSTER")),
    }
    files = []
    for side, path in (("shoot", ".kubeconfig"), ("seed", ".seed-kubeconfig")):
        name = access.account_name(deployment, side)
        if not dig(secrets.get(name), "data", "token"):
            raise Wait(f"the Secret {name} holds no token yet")
        files.append(_file(f"{_FOLDER}/{path}", _kubeconfig(servers[side], secrets[name]["data"])))
    units = [{"name": f"{unit}.service", "enabled": True} for unit in ("firewall-controller", "droptailer")]
    return json.dumps({"ignition": {"version": "2.3.0"}, "storage": {"files": files}, "systemd": {"units": units}})


def _kubeconfig(server: str, data: Object) -> Object:
    cluster = {"server": server, "certificate-authority-data": data.get("ca.crt", "")}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": {"token": base64.b64decode(data["token"]).decode()}}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }


def _file(path: str, content: Object) -> Object:
    return {
        "filesystem": "root",
        "path": path,
        "user": {"id": 0},
        "group": {"id": 0},
        "mode": 0o600,
        "contents": {"source": f"data:,{quote(json.dumps(content))}"},
    }
