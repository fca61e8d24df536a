"""A sourced bundle under the ways in which kubectl writes, an erasure, and abandoning."""

import json

from api.patches import APPLY, JSON, MERGE
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.store.models import Resource, Subscription
from tests.sourced.support import chart, data_of, from_git, next_poll, path_of, revisions_of
from tests.sourced.test_charts import DRAWN, SETTINGS, everything_shown, password_in
from tests.sourced.test_git import settings


def test_each_way_of_applying_keeps_secret_values_sealed_and_renders_only_a_change(harness, git, api, browser):
    def file(password):
        document = from_git(
            git, helm={"secretValues": {"password": password, "pins": [918273645091], "pin": 192837465019}}
        )
        document["metadata"]["namespace"] = harness.namespace
        return document

    def as_applied(document):
        return document | {"metadata": document["metadata"] | {"annotations": {LAST_APPLIED: json.dumps(document)}}}

    git.commit(chart({"settings.yaml": SETTINGS, "drawn.yaml": DRAWN}, folder="deploy"))
    path, first = path_of(file("")), file("zq-first")
    answers = [api("POST", path.removesuffix("/app"), as_applied(first))]
    app = harness.until_ready(answers[0].json())
    drawn = password_in(harness, "drawn")
    answers += [api("PATCH", path, as_applied(first), MERGE), api("PATCH", path, as_applied(first), APPLY)]
    answers += [api("PUT", path, harness.get(app)), api("PATCH", f"{path}?dryRun=All", file("zq-dry"), APPLY)]
    next_poll(harness)
    assert (len(revisions_of(app)), password_in(harness, "drawn")) == (2, drawn)

    replacing = {"op": "replace", "path": "/spec/source/helm/secretValues/password", "value": "zq-second"}
    answers.append(api("PATCH", path, [replacing], JSON))
    harness.until_ready(app)
    assert data_of(harness, "settings")["url"] == "postgres://shop:zq-second@db"
    assert [answer.status_code for answer in answers] == [201, 200, 200, 200, 200, 200]
    page = f"/admin/resources/{app['metadata']['uid']}/"
    answers += [browser.get(page + part) for part in ("", "edit/", "rollback/?revision=2")]
    shown = everything_shown(api, app) + "".join(answer.text for answer in answers)
    assert [word for word in ("zq-", "918273645091", "192837465019", drawn) if word in shown] == []


def test_a_rollback_to_an_edit_whose_render_was_erased_is_refused(harness, git, api):
    git.commit(settings("a"))
    app = harness.until_ready(harness.apply(from_git(git)))
    git.commit(settings("b"))
    next_poll(harness)
    assert api("POST", f"{path_of(app)}/erase", {"revision": 2}).status_code == 200
    refusal = api("POST", f"{path_of(app)}/rollback", {"revision": 1})
    assert (refusal.status_code, "Revision 2" in refusal.json()["message"]) == (409, True)


def test_abandoning_ends_the_polls(harness, git):
    git.commit(settings("a"))
    harness.act("abandon", harness.until_ready(harness.apply(from_git(git))))
    assert (Subscription.objects.count(), Resource.objects.filter(name="app").count()) == (0, 0)
