from controlplane.documents.wording import listing


def test_a_semicolon_takes_the_place_of_a_full_stop():
    assert listing(["It is not rendered.", "It waits."]) == "It is not rendered; It waits."
