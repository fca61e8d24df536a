"""What repositories and notifiers have in common: each is a named document whose secrets are never shown again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from django.db.models import QuerySet

from controlplane.documents.values import Object
from controlplane.kinds.schema import DnsLabel, Model
from controlplane.store.revisions import Author


class Metadata(Model):
    name: DnsLabel


class Saved(NamedTuple):
    row: Any
    # One that we made, and show this once.
    secret: str = ""
    warning: str = ""


class _Change(Protocol):
    def __call__(self, author: Author, name: str, sent: Object, *, is_patch: bool = False) -> Saved: ...


@dataclass(frozen=True)
class Registry:
    """All that REST and the admin need to serve one. Each function checks the author's rights."""

    noun: str
    schema: type[Model]
    managed_by: Callable[[Author], QuerySet[Any]]
    find: Callable[[Author, str], Any]
    documents: Callable[[Iterable[Any]], list[Object]]
    add: Callable[[Author, Object], Saved]
    change: _Change
    remove: Callable[[Author, str], Object]
    # Refuses early whoever could manage none.
    require_manager: Callable[[Author], None] = lambda author: None

    def document(self, row: Any) -> Object:
        return self.documents([row])[0]
