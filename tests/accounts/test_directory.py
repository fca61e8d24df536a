"""Users and groups over REST, and accounts for machines from the command line."""

from io import StringIO

import pytest
import yaml
from django.contrib.auth.models import Group, User
from django.core.management import CommandError, call_command

from tests.accounts.test_users import LAST, PASSWORD, answers, clusters_seen_with
from tests.support.people import api_as, browser_as, person


def named(name, **spec):
    return {"metadata": {"name": name}, "spec": spec}


def history(api, kind):
    return [(one["operation"], one["author"]) for one in api("GET", f"/history?kind={kind}").json()["items"]]


def test_a_machine_gets_its_rights_through_a_group_and_loses_them_with_it(api):
    assert api("POST", "/groups", named("teams/shop")).status_code == 201
    made = api("POST", "/users", named("ci", groups=["teams/shop"])).json()
    assert made["status"]["serviceAccount"]
    api("POST", "/grants", {"group": "teams/shop", "role": "plan"})
    secret = api("POST", "/tokens", {"name": "pull requests", "user": "ci"}).json()["secret"]
    assert clusters_seen_with(secret) == ["sandbox"]
    assert api("PUT", "/users/ci", made).json() == made == api("GET", "/users/ci/").json()
    assert api("PUT", "/groups/teams/shop", named("shop")).json()["status"]["members"] == ["ci"]
    assert [one["spec"]["groups"] for one in api("GET", "/users").json()["items"]] == [[], ["shop"]]
    api("DELETE", "/groups/shop")
    assert (clusters_seen_with(secret), api("GET", "/groups").json()["items"]) == ([], [])
    api("DELETE", "/users/ci")
    assert api("GET", "/users/ci").status_code == 404
    for kind in ("User", "Grant"):
        assert history(api, kind) == [("delete", "ada"), ("create", "ada")]
    assert [operation for operation, _ in history(api, "Group")] == ["delete", "update", "create"]
    assert history(api, "Token")[0] == ("delete", "ada")


@pytest.mark.parametrize(
    ("patches", "outcome"),
    [
        ([{"active": False}, {"active": True}], (401, 302)),
        ([{"password": "quite other words"}], (401, 302)),
        ([{"password": ""}], (401, 302)),
        ([{"email": "bob@example.com"}], (200, 200)),
    ],
)
def test_the_same_changes_end_access_as_in_the_admin(api, patches, outcome):
    said = api("POST", "/users", named("bob", password=PASSWORD)).text
    bob = User.objects.get(username="bob")
    assert bob.check_password(PASSWORD)
    call, session = api_as(bob), browser_as(bob)
    for patch in patches:
        assert api("PATCH", "/users/bob", {"spec": patch}).status_code == 200
    assert answers(call, session) == outcome
    said += api("GET", "/history").text + api("GET", "/users").text
    assert "words" not in said
    assert bob.password not in said


@pytest.mark.parametrize("spec", [{"active": False}, {"superuser": False}, {"password": ""}, None])
def test_the_last_superuser_stays(harness, spec):
    call = api_as(User.objects.create_superuser("ada", password=PASSWORD))
    leave = ("PATCH", "/users/ada", {"spec": spec}) if spec else ("DELETE", "/users/ada")
    assert LAST in call(*leave).json()["message"]
    assert call("POST", "/users", named("eve", superuser=True, password=PASSWORD)).status_code == 201
    assert call(*leave).status_code == 200


def test_bad_documents_are_refused_by_field(api, superuser):
    refusal = api("POST", "/users", named("a b", email="no", groups=["none"], password="1")).json()
    fields = {cause["field"] for cause in refusal["details"]["causes"]}
    assert fields == {"metadata.name", "spec.email", "spec.groups", "spec.password"}
    assert api("POST", "/users", named("Ada")).status_code == 409
    assert [api("POST", "/groups", named(name)).status_code for name in ("ops", "ops", " ops")] == [201, 409, 422]
    assert api_as(superuser, cluster="sandbox")("POST", "/users", named("bo")).status_code == 403
    assert User.objects.count() == 1


def test_a_user_from_single_sign_on_can_leave_a_mapped_group(api):
    user, group = person("o'neil@example.com"), Group.objects.create(name="ops")
    user.groups.add(group)
    user.mapped_memberships.create(group=group)
    assert api("PATCH", f"/users/{user}", {"spec": {"groups": []}}).status_code == 200
    assert not user.mapped_memberships.exists()


def test_one_command_makes_an_account_its_grant_and_a_kubeconfig(api, settings):
    def create_token(line):
        return call_command("create_token", *line.split(), "--kubeconfig", stdout=StringIO())

    line = "ci --new-account --role plan --cluster sandbox --namespace shop"
    settings.URL = "http://localhost"
    with pytest.raises(CommandError, match="only over HTTPS"):
        create_token(line)
    settings.URL = "https://localhost"
    with pytest.raises(CommandError, match="no grant"):
        create_token("ci --new-account")
    for config in map(yaml.safe_load, [create_token(line), create_token("ci")]):
        assert [one["context"]["namespace"] for one in config["contexts"]] == ["shop"]
        assert config["clusters"][0]["cluster"]["server"] == "https://localhost/clusters/sandbox"
        assert clusters_seen_with(config["users"][0]["user"]["token"]) == ["sandbox"]
    (grant,) = api("GET", "/grants").json()["items"]
    assert grant["spec"] == {"user": "ci", "role": "plan", "cluster": "sandbox", "namespace": "shop"}
