from reconcilers import ObjectType

CONFIG_MAP = ObjectType("v1", "ConfigMap")


def test_a_website_is_served_and_its_page_comes_back(harness):
    site = harness.apply("{apiVersion: example.com/v1, kind: Website, metadata: {name: home}, spec: {html: Hi}}")
    assert harness.until_ready(site)["status"]["serving"] == 1

    harness.cluster.delete(CONFIG_MAP, "home")
    page = harness.until(lambda: harness.cluster.get(CONFIG_MAP, "home"))
    assert page["data"] == {"index.html": "Hi"}
