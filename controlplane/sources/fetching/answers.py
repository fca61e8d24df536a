"""Asks each question once, however many threads want the answer."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from controlplane.sources.errors import SourceError

T = TypeVar("T")


@dataclass
class _Answer:
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_known: bool = False
    value: Any = None
    failure: SourceError | None = None


class Answers:
    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}

    def once(self, question: Hashable, ask: Callable[[], T]) -> T:
        answer = self._answers.setdefault(question, _Answer())
        with answer.lock:
            if not answer.is_known:
                try:
                    answer.value = ask()
                except SourceError as error:
                    answer.failure = error
                answer.is_known = True
        if answer.failure:
            # A copy, since raising changes an exception and threads share this one.
            raise SourceError(answer.failure.reason, str(answer.failure))
        return cast(T, answer.value)
