"""Which clusters' changes count as the same."""

from hypothesis import given
from hypothesis import strategies as st

from controlplane.fleets import likeness, placeholders

NAME, REGION = "cluster.name", "cluster.labels.region"


def grouped(**clusters):
    """Each cluster's region and value."""
    facts = {name: {NAME: name, REGION: region} for name, (region, _) in clusters.items()}
    return likeness.grouped({name: value for name, (_, value) in clusters.items()}, facts)


def test_a_placeholder_stands_only_where_the_values_differ():
    groups = grouped(
        site=("1", {"image": "app:1", "host": "site-1.example.com", "size": 1, "site": "sealed:" + "a" * 24}),
        site2=("2", {"image": "app:1", "host": "site2-2.example.com", "size": 2, "site2": "sealed:" + "b" * 24}),
        other=("1", {"image": "app:2", "host": "other-1.example.com", "size": 1, "other": "sealed:" + "c" * 24}),
    )
    host = "${cluster.name}-${cluster.labels.region}.example.com"
    shared = {"image": "app:1", "host": host, "size": "${cluster.labels.region}", "${cluster.name}": "[redacted]"}
    assert [groups[0], groups[1][0]] == [(["site", "site2"], shared), ["other"]]


def test_values_that_differ_in_anything_else_stay_apart():
    assert len(grouped(a=("x", [1]), b=("x", ["1"]), c=("x", [True]), d=("x", [2]), e=("x", [1, 1]))) == 5


WORDS = st.text("ab-", max_size=3)


@given(st.dictionaries(st.text("ab-", min_size=1, max_size=3), st.tuples(WORDS, st.text("ab-", max_size=6))))
def test_a_group_gives_each_of_its_clusters_its_own_value_back(clusters):
    groups = grouped(**{name: (region, {"text": text}) for name, (region, text) in clusters.items()})
    filled = {
        name: placeholders.filled(value, name, {"region": clusters[name][0]})["text"]
        for names, value in groups
        for name in names
    }
    assert filled == {name: text for name, (_, text) in clusters.items()}
