"""Every route and page is tried as each kind of person. One that is missing from the tables fails the test."""

import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.test import Client
from django.urls import reverse

from api.urls import VIEWS
from controlplane.accounts.models import Grant
from controlplane.administration import notifiers, repositories
from controlplane.dashboard.site import PAGES
from controlplane.engine.models import Event, InventoryItem
from controlplane.store.models import Revision
from controlplane.store.revisions import OPERATOR
from tests.fleets.support import FLEET
from tests.support.objects import NAMESPACE, bundle, config_map, make, workload
from tests.support.people import api_as, browser_as, person, token_for

PEOPLE = ["anonymous", "outsider", "viewer", "editor", "admin", "superuser"]
MARKER = "marked-resource"
KIND = "clusters/<cluster>/apis/<group>/<version>"
FLEET_KIND = "fleet/apis/<group>/<version>/<plural>"
UNBOUND = {"outsider", "superuser"}

# The least of PEOPLE who may, by method. The outsider has every right in another namespace of the cluster.
OF_A_KIND = {
    "": {"get": "outsider", "post": "editor"},
    "/<name>": {"get": "viewer", "put": "editor", "patch": "editor", "delete": "editor"},
    **{f"/<name>/{part}": {"get": "viewer"} for part in ("revisions", "runs", "events", "children")},
    **{f"/<name>/{part}": {"post": "editor"} for part in ("rollback", "restore", "pause", "resume", "reconcile")},
    "/<name>/confirm": {"post": "editor"},
    "/<name>/erase": {"post": "superuser"},
    "/<name>/plan": {"get": "editor"},
    "/<name>/objects": {"get": "viewer", "put": "editor"},
    "/<name>/abandon": {"post": "admin"},
}
ROUTES = {
    **{f"{KIND}/namespaces/<namespace>/<plural>{rest}": least for rest, least in OF_A_KIND.items()},
    **{f"{KIND}/<plural>{rest}": dict.fromkeys(least, "superuser") for rest, least in OF_A_KIND.items()},
    f"{KIND}/<plural>": {"get": "outsider", "post": "superuser"},
    **{f"{FLEET_KIND}{rest}": dict.fromkeys(least, "superuser") for rest, least in OF_A_KIND.items()},
    **{f"{FLEET_KIND}/<name>/{part}": {"post": "superuser"} for part in ("approve", "retry", "skip", "undo")},
    # A grant that names no cluster opens the door, and shows only what it covers.
    FLEET_KIND: {"get": UNBOUND, "post": "superuser"},
    "fleet/apply": {"post": "superuser"},
    "fleet/plan": {"get": UNBOUND, "post": "superuser"},
    "clusters": {"get": "outsider", "post": "superuser"},
    "clusters/<cluster>": {"get": "outsider", "put": "superuser", "patch": "superuser", "delete": "superuser"},
    "clusters/<cluster>/check": {"get": "superuser"},
    "clusters/<cluster>/pause": {"post": "superuser"},
    "clusters/<cluster>/resume": {"post": "superuser"},
    "clusters/<cluster>/apply": {"post": "editor"},
    "clusters/<cluster>/plan": {"get": "outsider", "post": "editor"},
    "repositories": {"get": "superuser", "post": "superuser"},
    "repositories/<repository>": dict.fromkeys(["get", "put", "patch", "delete"], "superuser"),
    "repositories/<repository>/check": {"get": "superuser"},
    # No token stands in for a signature.
    "repositories/<repository>/webhook": {"post": set()},
    "notifiers": {"get": "outsider", "post": "admin"},
    "notifiers/<notifier>": dict.fromkeys(["get", "put", "patch", "delete"], "admin"),
    "notifiers/<notifier>/test": {"post": "admin"},
    "notifiers/<notifier>/deliveries": {"get": "admin"},
    "grants": {"get": "outsider", "post": "admin"},
    "grants/<int:id>": {"delete": "admin"},
    **{route: {"get": "superuser", "post": "superuser"} for route in ("users", "groups")},
    "users/<path:name>": dict.fromkeys(["get", "put", "patch", "delete"], "superuser"),
    "users/<name>/unlock": {"post": "superuser"},
    "groups/<path:name>": dict.fromkeys(["get", "put", "delete"], "superuser"),
    **{
        f"{root}/apis/{review}": {"post": "outsider"}
        for root in ("clusters/<cluster>", "fleet")
        for review in (
            "authentication.k8s.io/v1/selfsubjectreviews",
            "authorization.k8s.io/v1/selfsubjectaccessreviews",
            "authorization.k8s.io/v1/selfsubjectrulesreviews",
        )
    },
    **{
        f"{root}/{api}/namespaces/<namespace>/events/<name>": {"get": least}
        for root, least in (("clusters/<cluster>", "viewer"), ("fleet", set()))
        for api in ("api/v1", "apis/events.k8s.io/v1")
    },
    "tokens": {"get": "outsider", "post": "outsider"},
    "tokens/<int:id>": {"delete": "superuser"},
    "metrics": {"get": "superuser"},
    "progress": {"post": "outsider"},
    **{route: {"get": "outsider"} for route in ("history", "openapi.json")},
    **{
        f"{root}/{route}": {"get": least}
        for root, least in (("clusters/<cluster>", "outsider"), ("fleet", UNBOUND))
        for route in (
            *("version", "api", "api/v1", "api/v1/events", "api/v1/namespaces", "api/v1/namespaces/<namespace>"),
            *("api/v1/namespaces/<namespace>/events", "apis", "apis/<group>", "apis/<group>/<version>"),
            *("apis/events.k8s.io/v1/events", "apis/events.k8s.io/v1/namespaces/<namespace>/events"),
            *("openapi/v2", "openapi/v3", "openapi/v3/apis/<group>/<version>"),
        )
    },
}
ADMIN_PAGES = {
    **dict.fromkeys(
        ["index", "resources", "history", "clusters", "cluster", "tokens", "kubeconfig", "delete_many"], "outsider"
    ),
    "matrix": "outsider",
    **dict.fromkeys(["resource", "compare", "workload"], "viewer"),
    **dict.fromkeys(
        [
            "edit",
            "restore",
            *(f"act {name}" for name in ("pause", "resume", "reconcile", "adopt", "rollback", "confirm", "delete")),
        ],
        "editor",
    ),
    "act abandon": "admin",
    "withdraw_grant": "admin",
    "add_token": "outsider",
    "revoke_token": "superuser",
    "erase": "superuser",
    "notifiers": "outsider",
    **dict.fromkeys(["notifier", "edit_notifier", "remove_notifier"], "admin"),
    **dict.fromkeys(
        ["register", "edit_cluster", "check_cluster", "pause_cluster", "resume_cluster", "remove_cluster"], "superuser"
    ),
    **dict.fromkeys(
        ["repositories", "add_repository", "repository", "edit_repository", "remove_repository"], "superuser"
    ),
    **dict.fromkeys(["auth_user_changelist", "auth_user_add", "auth_group_changelist", "auth_group_add"], "superuser"),
    # These open for whoever has the role anywhere.
    "add": {"outsider", "editor", "admin", "superuser"},
    **{name: {"outsider", "admin", "superuser"} for name in ("grants", "add_grant", "add_notifier")},
}


@pytest.fixture
def world(harness, superuser, proxy):
    repositories.register(OPERATOR, {"metadata": {"name": "sandbox"}, "spec": {"url": proxy.endpoint.server}})
    notifier = {"url": proxy.endpoint.server, "clusters": ["sandbox"], "namespaces": [harness.namespace]}
    notifiers.add(OPERATOR, {"metadata": {"name": "sandbox"}, "spec": notifier})
    harness.cluster.patch(
        NAMESPACE, harness.namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    )
    resource = harness.until_ready(harness.apply(bundle(config_map(MARKER), workload("web", replicas=0), name=MARKER)))
    people = {"anonymous": None, "superuser": superuser, "outsider": person("outsider", "admin", namespace="elsewhere")}
    for name, role in (("viewer", "view"), ("editor", "edit"), ("admin", "admin")):
        people[name] = person(name, role, cluster="sandbox", namespace=harness.namespace)
    return resource, people


def allowed(least):
    return least if isinstance(least, set) else set(PEOPLE[PEOPLE.index(least) :])


def undone(request):
    """The answer, with whatever it changed taken back."""
    with transaction.atomic():
        before = Revision.objects.count()
        response = request()
        has_changed = Revision.objects.count() > before
        transaction.set_rollback(True)
    return response, has_changed


def test_the_tables_are_complete():
    methods = {
        route: {name for name in ("get", "post", "put", "patch", "delete") if hasattr(view, name)}
        for route, view in VIEWS.items()
    }
    assert methods == {route: set(least) for route, least in ROUTES.items()}
    assert set(PAGES) <= {name.split()[0] for name in ADMIN_PAGES}
    admin.autodiscover()
    assert {model.__name__ for model in admin.site._registry} == {"User", "Group"}


def test_every_route_as_everyone(harness, world):
    _, people = world
    wide = bundle(name=MARKER) | {"kind": "ClusterBundle"}
    harness.apply(wide)
    waves = [{"name": "all", "approval": "Required"}]
    fleet = make(FLEET, MARKER, spec={"clusterSelector": {}, "template": bundle(name="member"), "waves": waves})
    harness.apply(fleet)
    Group.objects.create(name="viewer")
    calls = {who: api_as(user) for who, user in people.items()}
    document = bundle(config_map("changed"), name=MARKER, metadata={"namespace": harness.namespace})
    for route, least in ROUTES.items():
        is_wide = route.startswith(f"{KIND}/<plural>")
        key = (
            Grant.objects.get(user__username="viewer").pk if "grants" in route else people["superuser"].tokens.get().pk
        )
        values = {
            "cluster": "sandbox",
            "group": "controlplane.internal",
            "version": "v1",
            "namespace": harness.namespace,
            "name": MARKER,
            "id": key,
            "repository": "sandbox",
            "notifier": "sandbox",
        }
        values["plural"] = "clusterbundles" if is_wide else "bundles"
        sent = wide if is_wide else document
        if route.startswith("fleet/"):
            values["plural"], sent = "fleets", fleet
        if route.startswith(("users/", "groups/")):
            values["name"] = "viewer"
        if route.startswith("notifiers"):
            sent = {
                "metadata": {"name": "sandbox"},
                "spec": {"clusters": ["sandbox"], "namespaces": [harness.namespace]},
            }
        if route.endswith("/events/<name>"):
            values["name"] = f"{MARKER}.{Event.objects.filter(name=MARKER, kind='Bundle')[0].pk:x}"
        path = "/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda match, values=values: str(values[match[1]]), route)
        bodies = {
            "rollback": {"revision": 1},
            "erase": {"all": True},
            "approve": {"wave": "all", "generation": 1},
            "skip": {"cluster": "sandbox"},
            "grants": {"user": "outsider", "role": "view", "cluster": "sandbox", "namespace": harness.namespace},
            "tokens": {"name": "mine"},
            "progress": {"items": []},
            "selfsubjectaccessreviews": {"spec": {"resourceAttributes": {"verb": "get", "resource": "*"}}},
            "objects": config_map("changed"),
            **dict.fromkeys(["restore", "pause", "resume", "reconcile", "confirm", "abandon", "retry", "undo"], ""),
        }
        for method, who in ((method, who) for method in least for who in PEOPLE):
            body = "" if method in ("get", "delete") else bodies.get(path.rpartition("/")[2], sent)
            request = lambda: calls[who](method.upper(), path, body)  # noqa: B023, E731
            response, has_changed = (request(), False) if method == "get" else undone(request)
            place = (who, method, route, response.status_code)
            if route == f"{FLEET_KIND}/<name>/objects" and who == "superuser":
                assert response.status_code == 404, place
            elif who in allowed(least[method]):
                assert response.status_code in (200, 201, 409, 422), place
            else:
                assert response.status_code in ((401,) if who == "anonymous" or "webhook" in route else (403, 404)), (
                    place
                )
                assert not has_changed, place
            assert who not in ("anonymous", "outsider") or MARKER not in response.text, place


def test_every_page_as_everyone(world):
    resource, people = world
    uid = resource["metadata"]["uid"]
    keys = {"withdraw_grant": people["viewer"].grants.get().pk}
    token_for(people["superuser"])
    keys["revoke_token"] = people["superuser"].tokens.get().pk
    browsers = {who: browser_as(user) for who, user in people.items()}
    for entry, least in ADMIN_PAGES.items():
        name, *action = entry.split()
        action += [InventoryItem.objects.get(owner=uid, kind="Deployment").uid] if name == "workload" else []
        route = PAGES.get(name, [""])[0]
        others = ["sandbox"] if "<name>" in route else [keys[name]] if name in keys else []
        url = reverse(f"admin:{name}", args=[uid, *action] if "uid" in route else others)
        url += f"?uid={uid}" if name == "delete_many" else ""
        for who, method in ((who, method) for who in PEOPLE for method in ("get", "post")):
            form = {} if method == "get" else {"reason": "x", "revision": 1, "confirm": "sandbox"}
            response, has_changed = undone(lambda: getattr(browsers[who], method)(url, form))  # noqa: B023
            place = (who, method, entry, response.status_code)
            if who == "anonymous":
                assert response.url.startswith("/admin/login/"), place
            elif who in allowed(least) and (who, name) != ("viewer", "delete_many"):
                assert response.status_code in (200, 302), place
            else:
                assert response.status_code in (403, 404), place
            assert not has_changed or who in allowed("editor") & allowed(least), place
            assert who != "outsider" or MARKER not in response.text, place


def test_only_probes_the_login_page_and_static_files_are_open(harness):
    client = browser_as(None)
    for path in ("/healthz", "/readyz", "/admin/login/", "/static/controlplane/dashboard.css"):
        response = client.get(path)
        assert response.status_code == 200
        response.close()
    assert client.get("/docs").url.startswith("/admin/login/")
    assert client.get("/nothing/here").status_code == 401
    assert client.get("/clusters", headers={"authorization": "Bearer cp_wröng"}).status_code == 401


def test_a_deactivated_user_is_shut_out(api, browser):
    User.objects.update(is_active=False)
    assert (api("GET", "/clusters").status_code, browser.get("/admin/").status_code) == (401, 302)


def test_a_session_cookie_is_no_key_to_the_api_and_forms_need_their_token(superuser):
    client = Client(enforce_csrf_checks=True, headers={"host": "localhost"})
    client.force_login(superuser)
    assert client.get("/clusters").status_code == 401
    assert client.post("/admin/tokens/", {"name": "forged"}).status_code == 403
    assert "default-src 'self'" in client.get("/admin/").headers["Content-Security-Policy"]


def test_guessing_passwords_locks_that_login_only(harness):
    for name in ("ann", "bob"):
        User.objects.create_user(name, password="the right words")

    def log_in(name, password):
        return browser_as(None).post("/admin/login/", {"username": name, "password": password}).status_code

    assert [log_in("ann", "guess") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert (log_in("ann", "the right words"), log_in("bob", "the right words")) == (429, 302)
