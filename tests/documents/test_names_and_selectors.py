import re

import pytest

from controlplane.documents import names
from controlplane.documents.selectors import Requirement, parse_selector


def test_every_form_of_selector():
    assert parse_selector("a=1, b==2,c != 3,d in (4, 5),e notin(6),example.com/f,!g,h=") == [
        Requirement("a", "In", ("1",)),
        Requirement("b", "In", ("2",)),
        Requirement("c", "NotIn", ("3",)),
        Requirement("d", "In", ("4", "5")),
        Requirement("e", "NotIn", ("6",)),
        Requirement("example.com/f", "Exists"),
        Requirement("g", "DoesNotExist"),
        Requirement("h", "In", ("",)),
    ]


@pytest.mark.parametrize("text", ["a,", ",a", "a b", "a in b", "a in (b", "=b", "!a=b", "a=b=c", "a='b'", "a>1"])
def test_bad_selectors_are_refused(text):
    with pytest.raises(ValueError, match=r"cannot read|a key or value"):
        parse_selector(text)


def test_names_that_do_not_fit_are_shortened_and_stay_distinct():
    awkward = ["a" * 253, "a" * 252 + "b", "a.b", "a-b", "1st", "a" * 53]
    services = [names.as_service_name(name, "-dispatcher") for name in awkward]
    assert len(set(services)) == len(awkward)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,51}-dispatcher", name) for name in services)
    assert names.as_service_name("a" * 52, "-dispatcher") == "a" * 52 + "-dispatcher"
    assert all(names.label_value(names.as_label_value(name)) for name in awkward)
