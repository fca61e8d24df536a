"""One message for each change of state."""

import pytest

from controlplane.notifications.folding import Told
from controlplane.notifications.messages import Message, Subject
from controlplane.notifications.observations import Observation

SUBJECT = Subject(uid="1", cluster="east", group="controlplane.internal", kind="Bundle", name="shop")


def play(script):
    """Each word is seconds to wait, or `event[:generation[:commit[:version]]]`."""
    told, now, messages = None, 10_000.0, []
    for word in script.split():
        if word.isdecimal():
            now += int(word)
            messages += told.release(now)
        else:
            event, generation, commit, version = [*word.split(":"), None, None, None][:4]
            fields = {"generation": int(generation or 1), "commit": commit, "version": version or commit}
            message = Message(event=event.replace("paused", "progressing"), time="", subject=SUBJECT, **fields)
            topic = "drift" if event == "drift" else "health"
            observation = Observation(message=message, is_neutral=event == "paused", topic=topic)
            told = told or Told.before(observation)
            messages += told.take(observation, now)
        told = Told.from_document(told.to_document())
    return messages


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("progressing deployed progressing deployed paused deployed", "deployed"),
        ("deployed deployed:2", "deployed deployed"),
        ("deployed failing 19 deployed 600", "deployed"),
        ("deployed failing 10 failing 10", "deployed failing"),
        ("deployed failing paused 600 deployed", "deployed"),
        ("stalled failing 600 progressing stalled paused stalled deployed", "stalled recovered"),
        ("failing 20 stalled failing 20 stalled deployed", "failing stalled recovered"),
        ("stalled stalled:2 deployed:3", "stalled stalled recovered"),
        ("deployed stalled deployed 300 stalled deployed", "deployed stalled recovered stalled recovered"),
        ("deployed stalled deployed stalled deployed:2", "deployed stalled recovered stalled recovered"),
        ("rolloutHalted progressing rolloutHalted rolloutUndone", "rolloutHalted rolloutHalted rolloutUndone"),
        ("rolloutHalted rolloutHalted paused rolloutHalted", "rolloutHalted"),
        ("drift 10 drift drift 289", "drift"),
        ("drift 10 drift drift 290", "drift drift"),
    ],
)
def test_what_is_told(script, expected):
    assert [message.event for message in play(script)] == expected.split()


def test_flapping_is_said_once_and_ends_with_a_count():
    flapping = "deployed" + " stalled 20 deployed 20" * 30
    assert [message.event for message in play(flapping)] == ["deployed", "stalled", "recovered", "stalled"]
    *_, relapse, end = play(f"{flapping} 280")
    assert "flapping" in relapse.text
    assert (end.event, end.folded) == ("recovered", 28)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("progressing:1:a deployed:1:a progressing:1:b deployed:1:b", "progressing:a deployed:a"),
        ("progressing:1:a progressing:2:b deployed:2:b", "progressing:a superseded:a progressing:b deployed:b"),
        ("progressing:1:a deployed:1:b", "progressing:a deployed:a deployed:b"),
        ("deployed:1:a failing:1:b:a 20 failing:1:c:a 20 deployed:1:d", "deployed:a failing:b failing:c recovered:d"),
        ("progressing:1:a failing:1:b:a 20 deployed:2:c", "progressing:a failing:b superseded:a recovered:c"),
        ("stalled:1:a progressing:1:b stalled:1:b", "stalled:a"),
    ],
)
def test_no_commit_is_left_pending(script, expected):
    assert [f"{message.event}:{message.commit}" for message in play(script)] == expected.split()
