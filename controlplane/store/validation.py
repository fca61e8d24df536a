"""Turns pydantic's errors into causes, and keeps going so that every bad field is named at once."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from controlplane.documents.values import clone, field_path
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import MOST_CAUSES, Invalid

ModelT = TypeVar("ModelT", bound=Model)

_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "unknown field",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "string_type": "must be text; quote a value such as 1, true, no or on",
}
_REASONS = {"missing": "FieldValueRequired", "extra_forbidden": "FieldValueUnknown"}


def parse(model: type[ModelT], value: Any, *path: str) -> tuple[ModelT | None, list[FieldError]]:
    """The model and no causes; or the causes and, if it can be had, the model without its bad fields."""
    try:
        return model.from_document(value), []
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False, include_input=False, include_context=False)
    known = _field_names(model)
    causes = [_cause(error, path, known) for error in errors[:MOST_CAUSES]]
    if len(errors) > MOST_CAUSES:
        return None, causes
    remainder = clone(value)
    for error in errors:
        _drop(remainder, error["loc"])
    try:
        return model.from_document(remainder), causes
    except ValidationError:
        return None, causes


def parsed(model: type[ModelT], value: Any) -> ModelT:
    """Raises Invalid with every bad field."""
    result, causes = parse(model, value)
    if result is None or causes:
        raise Invalid("The request", causes)
    return result


def overlaps(field: str, causes: Sequence[FieldError]) -> bool:
    """Whether the field is, holds or lies within one that is already refused."""

    def within(inner: str, outer: str) -> bool:
        return inner == outer or inner.startswith((f"{outer}.", f"{outer}["))

    return any(within(field, cause.field) or within(cause.field, field) for cause in causes)


@cache
def _field_names(model: type[Model]) -> set[str]:
    schema = model.model_json_schema()
    return {name for part in [schema, *schema.get("$defs", {}).values()] for name in part.get("properties", {})}


def _cause(error: ErrorDetails, path: Sequence[str], known: set[str]) -> FieldError:
    location = [part[:300] if isinstance(part, str) else part for part in error["loc"]]
    message = _MESSAGES.get(error["type"]) or (
        error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    )
    if location[-1:] == ["[key]"]:
        location, message = location[:-1], f"the key {message}"
    if error["type"] == "extra_forbidden":
        if location[-1] in known:
            message += " here; check its indentation"
        elif near := get_close_matches(str(location[-1]), known, n=1, cutoff=0.75):
            message += f"; did you mean {near[0]}?"
    return FieldError(field_path([*path, *location]), message, _REASONS.get(error["type"], "FieldValueInvalid"))


def _drop(value: Any, location: Sequence[str | int]) -> None:
    """Remove a bad field. A list with a bad item goes whole, since its other items would shift."""
    if not location or not isinstance(value, dict):
        return
    if len(location) > 1 and isinstance(value.get(location[0]), dict) and location[1] != "[key]":
        _drop(value[location[0]], location[1:])
    else:
        value.pop(location[0], None)
