"""Users' CEL expressions, run in a process of their own so that none can hold up or exhaust ours."""

import re
from functools import lru_cache
from pathlib import Path

from controlplane.coprocess import Coprocess
from controlplane.documents.values import Object

_SECONDS = 0.2
_TOO_COSTLY = f"it needs more than {_SECONDS} s of processor time, or too much memory"
_CAUSES = {
    "not a bool": "it gives neither true nor false",
    "Iteration budget": "its loops take more than 10,000 turns",
    "No matching overload": "an operator or function got a value of the wrong type",
    "regular expression": "a regular expression is invalid or too large",
    "Key not found": "it reads a key that the object lacks",
    "out of bounds": "an index is out of range",
    _TOO_COSTLY: _TOO_COSTLY,
}


class ExpressionError(ValueError):
    """It may quote the expression, and never the object."""


_evaluator = Coprocess(str(Path(__file__).with_name("cel_process.py")), str(_SECONDS))


def _ask(expression: str, live: Object | None) -> bool | str:
    answer: bool | str | None = _evaluator.ask([expression, live])
    return _TOO_COSTLY if answer is None else answer


@lru_cache(maxsize=4096)
def check(expression: str) -> str:
    """The expression, if it compiles to a test."""
    problem = _ask(expression, None)
    if isinstance(problem, bool):
        return expression
    if place := re.search(r"<input>:(\d+):(\d+): (.*)", problem):
        line, column, words = place.groups()
        raise ExpressionError(f"line {line}, column {column}: " + words.replace(" (in container '')", ""))
    raise ExpressionError(_CAUSES.get(problem, problem))


def holds(expression: str, live: Object) -> bool:
    answer = _ask(expression, live)
    if isinstance(answer, bool):
        return answer
    # The library's own words may quote a value, so only a name that the expression spells out is passed on.
    missing = re.search(r'(?:Key not found in map :|No value with name) "(.*)"', answer)
    if missing and missing[1] in re.findall(r"[\w/-]+", expression):
        raise ExpressionError(f"the object has no field {missing[1]}")
    raise ExpressionError(next((words for sign, words in _CAUSES.items() if sign in answer), "it ends in an error"))
