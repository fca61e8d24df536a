"""A Website: one page of HTML, and the pods that serve it."""

from pydantic import Field

from reconcilers import Child, Column, Context, Kind, Model, Object, Owns, Provider, Step, as_label_value


class Spec(Model):
    html: str = "<h1>Hello</h1>"
    """The page to serve."""
    replicas: int = Field(1, ge=0, le=10)
    """How many pods serve it."""


class Status(Model):
    serving: int = 0


def page(site: Context[Spec, Status]) -> Object:
    data = {"index.html": site.spec.html}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": site.name}, "data": data}


def server(site: Context[Spec, Status]) -> Object:
    labels = {"website": as_label_value(site.name)}
    mount = {"name": "page", "mountPath": "/usr/share/nginx/html"}
    pod = {
        "containers": [{"name": "nginx", "image": "nginx:1.27", "volumeMounts": [mount]}],
        "volumes": [{"name": "page", "configMap": {"name": site.name}}],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": site.spec.replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": site.name}, "spec": spec}


def count(site: Context[Spec, Status], deployment: Child) -> None:
    site.status.serving = deployment.status.get("readyReplicas", 0)


columns = [Column("Serving", "status.serving")]
provider = Provider(
    agent="website-controller",
    parent=Kind(
        group="example.com", version="v1", name="Website", plural="websites", spec=Spec, status=Status, columns=columns
    ),
    owns=[Owns("v1", "ConfigMap"), Owns("apps/v1", "Deployment")],
    steps=[Step("page", render=page), Step("server", render=server, observe=count)],
)
