import pytest

from controlplane.repositories.access import access_among
from controlplane.repositories.models import Repository, Secrets
from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError


def stored(name, url, **limits):
    repository = Repository(pk=name, name=name, url=url, **limits)
    repository.set_secrets(Secrets(password=f"for {name}"))
    return repository


def access(url, *repositories, cluster="prod", namespace="shop"):
    return access_among(repositories, lambda one: one.admits(cluster, namespace))(url)


@pytest.mark.parametrize(
    ("prefix", "url"),
    [
        ("https://git.example", "https://git.example/team/shop.git"),
        ("https://GIT.example:443/team/", "HTTPS://git.Example/team/shop"),
        ("https://git.example/team/shop.git", "https://git.example/team/shop/"),
        ("https://git.example/team/shop", "https://git.example/team/shop.git/info/refs?service=a/../b"),
        ("https://git.example/My%20Team", "https://git.example/My%20Team/_git/shop"),
        ("https://git.example/api/projects", "https://git.example/api/projects/team%2Fshop/shop-1.0%2B2..3.tgz"),
        ("http://git.example:80", "http://git.example/shop"),
        ("http://[::1]:8080/a", "http://[::1]:8080/a/b"),
        ("git@git.example:team", "ssh://git@git.example:22/team/shop.git"),
        ("ssh://git@git.example/team", "git@git.example:team/shop.git"),
        ("git@git.example:", "git@git.example:/srv/shop.git"),
        ("ssh://git.example/team", "deploy@git.example:team/shop.git"),
        ("oci://registry.example/charts", "oci://registry.example:443/charts/shop"),
    ],
)
def test_a_prefix_covers_every_spelling(prefix, url):
    assert access(url, stored("team", prefix)) == Access("team", password="for team")


@pytest.mark.parametrize(
    "url",
    [
        "https://git.example/team-b/shop",
        "https://git.example/Team/shop",
        "https://git.example/team%2Fshop",
        "https://git.example/other?/team",
        "https://git.example",
        "https://git.example.org.example/team/shop",
        "https://git.example:8443/team/shop",
        "https://other.example/git.example/team",
        "https://other.example#@git.example/team",
        "oci://git.example/team/shop",
    ],
)
def test_a_url_beside_the_prefix_is_unregistered(url):
    assert access(url, stored("team", "https://git.example/team")) == Access()


@pytest.mark.parametrize(
    "url",
    [
        *(f"https://git.example/team/{up}/other" for up in ("..", "%2e%2E", ".%2e", "%252e%252e", "..;x", "..%20")),
        "https://git.example/team/..",
        "https://git.example/team/a%2F..%2F..%2Fother",
        "https://git.example/team/%252525252e%252525252e/other",
        "https://git.example/team/..\\other",
        "https://git.example/team/..%5Cother",
        "https://git.example/team/.\t./other",
        "https://git.example\\@other.example/team",
        "https://git.example@other.example/team",
        "https://user:hidden@git.example/team",
        "https://git.example%2Fteam/team",
        "https://git.example:0/team",
        "https://git.example:99999/team",
        "http://git.example/team/shop",
        "ssh://root@git.example/team/shop",
        "ssh://git@git.example/team/shop#/../../other",
        "ssh://git@git.example/team?other",
        "ssh://git@git.example#@other.example/team",
        "git@git.example:team/../other",
        "file:///team",
        "git://git.example/team",
        "",
    ],
)
def test_a_url_that_could_lead_elsewhere_is_refused(url):
    with pytest.raises(SourceError) as refused:
        access(url, stored("web", "https://git.example/team"), stored("ssh", "git@git.example:team"))
    assert refused.value.reason is Reason.NOT_ALLOWED
    assert "hidden" not in str(refused.value)


def test_the_longest_prefix_that_admits_the_bundle_wins_and_then_the_narrowest():
    url = "https://git.example/team/shop.git"
    repositories = [
        stored("host", "https://git.example"),
        stored("any", "https://git.example/team", clusters=["prod", "test"]),
        stored("billing", "https://git.example/team/", namespaces=["billing"]),
        stored("shop", url, clusters=["prod"], namespaces=["shop"]),
    ]
    expected = {
        ("prod", "shop"): "shop",
        ("test", "shop"): "any",
        ("prod", "billing"): "billing",
        ("prod", ""): "any",
        ("edge", "shop"): "host",
    }
    for (cluster, namespace), name in expected.items():
        found = access(url, *repositories, cluster=cluster, namespace=namespace)
        assert (found.repository, found.password) == (name, f"for {name}")
        assert ("repository shop" in found.passed_over) == (name != "shop")


@pytest.mark.parametrize("namespace", ["billing", ""])
def test_a_bundle_that_is_not_admitted_gets_nothing_but_the_cause(namespace):
    cause = "The repository team covers this URL, but does not admit this cluster and namespace."
    url = "https://git.example/team"
    assert access(url, stored("team", url, namespaces=["shop"]), namespace=namespace) == Access(passed_over=cause)
    url = "git@git.example:team"
    with pytest.raises(SourceError, match=cause):
        access(url, stored("team", url, namespaces=["shop"]), namespace=namespace)
