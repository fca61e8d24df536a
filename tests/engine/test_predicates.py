import pytest

from reconcilers import annotation_added, annotation_removed, annotations_changed, generation_changed, labels_changed

BEFORE = {"generation": 1, "labels": {"a": "1"}, "annotations": {"old": ""}}


@pytest.mark.parametrize(
    ("predicate", "change", "expected"),
    [
        (generation_changed, {"generation": 2}, True),
        (generation_changed | labels_changed, {"labels": {}}, True),
        (generation_changed & labels_changed, {"labels": {}}, False),
        (~annotations_changed, {"labels": {}}, True),
        (annotation_added("new"), {"annotations": {"new": ""}}, True),
        (annotation_added("old"), {"annotations": {"old": "changed"}}, False),
        (annotation_removed("old"), {"annotations": {}}, True),
        (annotation_removed("new"), {"annotations": {}}, False),
    ],
)
def test_predicates(predicate, change, expected):
    assert predicate.holds(BEFORE, BEFORE | change) == expected
