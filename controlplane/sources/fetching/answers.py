"""Asks each question once, however many threads want the answer."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from controlplane.sources.access import AccessFor
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching import trails

T = TypeVar("T")


@dataclass
class _Answer:
    marks: dict[str, str]
    value: Any = None
    failure: SourceError | None = None


class Answers:
    def __init__(self) -> None:
        self._questions: dict[Hashable, tuple[threading.Lock, list[_Answer]]] = {}

    def once(self, question: Hashable, access_for: AccessFor, ask: Callable[[AccessFor], T]) -> T:
        """Asks again only for other access to one of the URLs that `ask` needed."""
        lock, answers = self._questions.setdefault(question, (threading.Lock(), []))
        with lock:
            answer = next((known for known in answers if trails.is_open_to(known.marks, access_for)), None)
            if answer is None:
                trail = trails.Trail(access_for)
                answer = _Answer(trail.marks)
                try:
                    answer.value = ask(trail)
                except SourceError as error:
                    answer.failure = error
                answers.append(answer)
        if answer.failure:
            # A copy, since raising changes an exception and threads share this one.
            raise SourceError(answer.failure.reason, str(answer.failure))
        return cast(T, answer.value)
