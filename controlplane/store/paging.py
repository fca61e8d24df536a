"""Pages of rows, bounded in number and in bytes, and the token that leads from one to the next.

A token holds the sort key of a page's last row, so pages never skip or repeat.
"""

import base64
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

import orjson
from django.core.exceptions import EmptyResultSet
from django.db import connection, models
from django.db.models import ExpressionWrapper, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from controlplane.db import JsonField, ModelT, release_connection
from controlplane.documents.values import UNSTORABLE
from controlplane.store.errors import BadRequest
from controlplane.store.packing import PackedField

T = TypeVar("T")
Key = tuple[Any, ...]

LARGEST_PAGE = 10_000
PAGE_BYTES = 4 * 2**20
# For a row's numbers and times, and the keys of its document.
_ROW_BYTES = 400

# The rows' keys in order, and how many of them fit if not all do. It measures none after the first that does not.
_MEASURE = """
    WITH chosen (keys) AS MATERIALIZED (SELECT ARRAY({keys}))
    SELECT keys, (
        SELECT number - 1 FROM (
            SELECT number, sum((SELECT {size} FROM {table} WHERE {pk} = key)) OVER (ROWS UNBOUNDED PRECEDING) AS total
            FROM unnest(keys) WITH ORDINALITY AS numbered (key, number)
        ) AS totals WHERE number > 1 AND total > %s LIMIT 1
    ) FROM chosen
"""


def page_size(asked: int, default: int = LARGEST_PAGE) -> int:
    return min(asked, LARGEST_PAGE) or default


def token_for(key: Key) -> str:
    return base64.urlsafe_b64encode(orjson.dumps([str(part) for part in key])).decode().rstrip("=")


def key_in(token: str, *readers: Callable[[str], Any]) -> Key:
    """Each part through its reader, which may raise ValueError. Empty without a token."""
    if not token:
        return ()
    try:
        key = orjson.loads(base64.urlsafe_b64decode(token + "=="))
        if isinstance(key, list) and all(isinstance(part, str) and not UNSTORABLE.search(part) for part in key):
            return tuple(read(part) for read, part in zip(readers, key, strict=True))
    except ValueError:
        pass
    raise BadRequest("continue must be the token that the previous page gave.")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    # The last item's sort key if more follow, or else empty.
    next: Key


@dataclass(frozen=True)
class Pager(Generic[ModelT]):
    rows: QuerySet[ModelT]
    # The fields that sort the rows, each with its reader for `key_in`. A minus sorts one downwards.
    order: Mapping[str, Callable[[str], Any]]
    without: Collection[str] = ()
    # For packed fields: SQL for the part of the column that is wanted.
    parts: Mapping[str, str] | None = None

    def page(self, after: Key = (), limit: int = LARGEST_PAGE) -> Page[ModelT]:
        rows = self.rows.filter(_beyond(list(self.order), after)) if after else self.rows
        items, has_more = first(rows.order_by(*self.order), limit, self.without, parts=self.parts)
        names = (field.removeprefix("-").replace("__", ".") for field in self.order)
        return Page(items, tuple(attrgetter(name)(items[-1]) for name in names) if has_more else ())

    def onwards(self, page: Page[ModelT]) -> Iterator[list[ModelT]]:
        """Its items and those of each later page. A client that reads slowly keeps no connection from the pool."""
        while True:
            release_connection()
            yield page.items
            if not page.next:
                return
            page = self.page(page.next)


def _beyond(fields: Sequence[str], key: Key) -> Q:
    """Rows whose fields, compared in order, come after the key."""
    name = fields[0].removeprefix("-")
    further = Q((f"{name}__{'gt' if name == fields[0] else 'lt'}", key[0]))
    return further | (Q((name, key[0])) & _beyond(fields[1:], key[1:])) if fields[1:] else further


def first(
    rows: QuerySet[ModelT],
    limit: int,
    without: Collection[str] = (),
    most_bytes: int = PAGE_BYTES,
    parts: Mapping[str, str] | None = None,
) -> tuple[list[ModelT], bool]:
    """As many as fit, but one however large it is, and whether more follow. `without` names fields to defer."""
    try:
        chosen, parameters = rows.values_list("pk")[: limit + 1].query.sql_with_params()
    except EmptyResultSet:
        return [], False
    meta = rows.model._meta
    fields = [field for field in meta.concrete_fields if field.name not in without]
    size = " + ".join([str(_ROW_BYTES), *_sizes(fields, parts or {})])
    with connection.cursor() as cursor:
        statement = _MEASURE.format(keys=chosen, size=size, table=meta.db_table, pk=meta.pk.column)
        cursor.execute(statement, [*parameters, most_bytes])
        keys, fitting = cursor.fetchone()
    count = min(limit, fitting or limit)
    found = load(rows.filter(pk__in=keys[:count]).defer(*without), fields, parts or {})
    if keys and not found:
        # They have all gone since, and the next page needs a row to start from.
        return first(rows, limit, without, most_bytes, parts)
    return found, len(keys) > count


def _sizes(fields: Sequence[Any], parts: Mapping[str, str]) -> Iterator[str]:
    for field in fields:
        column = parts.get(field.name, f'"{field.column}"')
        if isinstance(field, JsonField):
            yield field.size_sql(column)
        elif isinstance(field, models.TextField):
            yield f"coalesce(octet_length({column}), 0)"


def load(rows: QuerySet[ModelT], fields: Sequence[Any], parts: Mapping[str, str]) -> list[ModelT]:
    """With the blobs of all rows in one go."""
    packed = [field for field in fields if isinstance(field, PackedField)]
    columns = {one.name: RawSQL(parts[one.name], []) if one.name in parts else F(one.name) for one in packed}
    raw = {f"raw_{name}": ExpressionWrapper(column, JsonField()) for name, column in columns.items()}
    found = list(rows.defer(*(field.name for field in packed)).annotate(**raw))
    for field in packed:
        for row in found:
            setattr(row, field.name, vars(row).pop(f"raw_{field.name}"))
        field.unpack([getattr(row, field.name) for row in found])
    return found
