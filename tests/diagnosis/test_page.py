import re

import pytest

from controlplane.engine.models import InventoryItem
from tests.diagnosis.support import reads, until_said
from tests.support.objects import POD, bundle, secret, workload
from tests.support.people import browser_as, person

LOG = b"\x1b[31mpanic:\x1b[0m <b>own-password-1</b> and foreign-password-2 \xff\n"


@pytest.fixture
def link(harness, browser, proxy):
    harness.cluster.create(secret("foreign", password="foreign-password-2"))
    web = workload("web", image="app:crash", container={"envFrom": [{"secretRef": {"name": "foreign"}}]})
    app = harness.apply(bundle(web, secret("own", password="own-password-1")))
    until_said(harness, app, "exited with code 1")
    proxy.intercept = lambda request: (200, {}, LOG) if "/log?" in request.path else None
    proxy.requests.clear()
    page = browser.get(f"/admin/resources/{app['metadata']['uid']}/").text
    assert [one for one in proxy.requests if not one.is_watch] == []
    [found] = re.findall(r'href="([^"]+/workloads/[^"]+)"', page)
    return found


def test_an_editor_sees_pods_events_and_a_masked_log_and_a_viewer_no_log(harness, browser, proxy, link):
    page = browser.get(link).text
    pod = harness.cluster.find(POD)[0]["metadata"]["name"]
    assert all(words in page for words in ("ReplicaSet", pod, "Back-off restarting failed container"))
    assert "panic: &lt;b&gt;[redacted]&lt;/b&gt; and [redacted]" in page
    users = {one.user for plural in ("log", "pods", "events") for one in reads(proxy, plural)}
    assert users == {f"controlplane:namespace:{harness.namespace}"}

    proxy.requests.clear()
    page = browser_as(person("vera", "view")).get(link).text
    assert (pod in page, "BackOff" in page, "panic" in page, reads(proxy, "log")) == (True, True, False, [])
    assert browser_as(person("nemo")).get(link).status_code == 404
    not_a_workload = InventoryItem.objects.get(kind="Secret").uid
    assert browser.get(re.sub(r"workloads/.*", f"workloads/{not_a_workload}/", link)).status_code == 404


def test_a_missing_right_costs_only_its_detail(browser, proxy, link):
    refusal = b'{"kind": "Status", "reason": "Forbidden", "message": "User cannot get that"}'
    proxy.intercept = lambda request: (403, {}, refusal) if re.search(r"/(log|events)\?", request.path) else None
    page = browser.get(link).text
    assert all(words in page for words in ("The log cannot be shown", "Events cannot be shown", "exited with code 1"))

    proxy.intercept = lambda request: None
    assert "The cluster has no log of app" in browser.get(link).text
