"""Helpers over Django's database layer. The paths that run for every resource use them in place of the ORM."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import orjson
import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.base import ModelState

ModelT = TypeVar("ModelT", bound=models.Model)


class JsonField(models.JSONField):
    """jsonb writes 1e30 out as 31 digits; orjson reads that back as the float it was."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return orjson.loads(value) if isinstance(value, str) else value

    def pack(self, value: Any) -> Any:
        """What the column is to hold for a value, which stays as it is."""
        return value

    def unpack(self, values: Sequence[Any]) -> None:
        """Make what the column held whole again, in place."""

    def size_sql(self, column: str) -> str:
        """The whole value's length in bytes."""
        return f"coalesce(octet_length({column}::text), 0)::bigint"


class _ThisThread(threading.local):
    """Django looks its connection up again for every attribute, which adds up in a pass."""

    def __init__(self) -> None:
        self.connection: BaseDatabaseWrapper = connections[DEFAULT_DB_ALIAS]


@cache
def _this_thread() -> _ThisThread:
    return _ThisThread()


def query(sql: str, parameters: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
    """On Django's connection and in its transaction, but as a prepared statement."""
    connection = _this_thread().connection
    connection.ensure_connection()
    connection.validate_no_broken_transaction()
    with connection.wrap_database_errors:
        cursor = psycopg.Cursor(connection.connection).execute(sql.encode(), parameters)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def without_flush() -> str:
    """An expression by which a statement's commit does not wait for the disk. It has no say in a larger transaction."""
    return "NULL" if _this_thread().connection.in_atomic_block else "set_config('synchronous_commit', 'off', true)"


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()


def fetch(
    model: type[ModelT], condition: str, parameters: Mapping[str, Any], without: tuple[str, ...] = ()
) -> list[ModelT]:
    """As a QuerySet would, without the cost of building one. `condition` is all that follows WHERE."""
    names, columns, json_fields = _layout(model, without)
    instances = []
    for row in query(f"SELECT {columns} FROM {model._meta.db_table} WHERE {condition}", parameters):
        values = dict(zip(names, row, strict=True))
        for name in json_fields:
            values[name] = values[name] and orjson.loads(values[name])
        # As unpickling does. The constructor would take as long as the rest of a resync's pass.
        instance, state = model.__new__(model), ModelState()
        state.adding, state.db = False, "default"
        instance.__dict__.update(values, _state=state)
        instances.append(instance)
    for name, field in json_fields.items():
        field.unpack([instance.__dict__[name] for instance in instances])
    return instances


@cache
def _layout(model: type[models.Model], without: tuple[str, ...]) -> tuple[list[str], str, dict[str, JsonField]]:
    fields = [field for field in model._meta.concrete_fields if field.name not in without]
    json_fields = {field.attname: field for field in fields if isinstance(field, JsonField)}
    return [field.attname for field in fields], _listed(str(field.column) for field in fields), json_fields


@cache
def _packing_fields(model: type[models.Model]) -> list[JsonField]:
    return [field for field in _layout(model, ())[2].values() if type(field) is not JsonField]


def _packed(model: type[models.Model], rows: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """As their columns are to hold them."""
    if not (fields := [field for field in _packing_fields(model) if field.attname in rows[0]]):
        return rows
    copies = [dict(row) for row in rows]
    for row in copies:
        for field in fields:
            row[str(field.column)] = field.pack(row.pop(field.attname))
    return copies


def _listed(columns: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


def _records(model: type[models.Model]) -> str:
    return f"jsonb_populate_recordset(NULL::{model._meta.db_table}, %(rows)s::jsonb)"


def insert(model: type[models.Model], rows: Sequence[Mapping[str, Any]], ending: str = "") -> list[tuple[Any, ...]]:
    """Many rows with the same columns, in one statement."""
    if not rows:
        return []
    rows = _packed(model, rows)
    columns = _listed(rows[0])
    statement = f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {columns} FROM {_records(model)} {ending}"
    return query(statement, {"rows": as_json(rows)})


def update(model: type[models.Model], rows: Sequence[Mapping[str, Any]]) -> None:
    """For rows that hold their primary key, in one statement for each set of columns. The caller has locked them."""
    alike = defaultdict(list)
    for row in rows:
        alike[tuple(row)].append(row)
    for some in alike.values():
        key, rows = model._meta.pk.attname, _packed(model, some)
        columns = [column for column in rows[0] if column != key]
        query(
            f"""UPDATE {model._meta.db_table} AS stored SET ({_listed(columns)}) = ROW({_listed(columns, "given.")})
                FROM {_records(model)} AS given WHERE stored.{key} = given.{key} AND stored.{key} = ANY(%(keys)s)""",
            {"rows": as_json(rows), "keys": [row[key] for row in rows]},
        )


def values_of(instance: models.Model, columns: Iterable[str]) -> dict[str, Any]:
    return {column: getattr(instance, column) for column in columns}


def release_connection() -> None:
    """Hand this thread's connection back to the pool before waiting on something else."""
    connection = _this_thread().connection
    if connection.connection is not None and not connection.in_atomic_block:
        connection.close()


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query within sees the database at one moment."""
    with transaction.atomic():
        query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield
