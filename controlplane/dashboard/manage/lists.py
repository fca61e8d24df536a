"""Lists with Django's search, filters, sorting and paging."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator

Options = Callable[[QuerySet[Any]], Iterable[str]]


def choice(name: str, options: Options, matching: Callable[[str], Q]) -> type[admin.SimpleListFilter]:
    """A filter. Its options come from the rows that the person may see."""

    class Choice(admin.SimpleListFilter):
        title = parameter_name = name

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            values = [*options(model_admin.get_queryset(request)), self.value()]
            return [(value, value) for value in dict.fromkeys(values) if value]

        def has_output(self) -> bool:
            return True

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(matching(value)) if (value := self.value()) else queryset

    return Choice


def by_field(name: str, field: str = "", also: Q | None = None) -> type[admin.SimpleListFilter]:
    field = field or name
    return choice(
        name,
        lambda rows: rows.order_by(field).values_list(field, flat=True).distinct(),
        lambda value: Q((field, value)) | (also or Q()),
    )


def by_case(name: str, cases: Mapping[str, Q]) -> type[admin.SimpleListFilter]:
    return choice(name, lambda rows: cases, lambda value: cases.get(value, Q(pk__in=[])))


def by_listed(name: str, field: str) -> type[admin.SimpleListFilter]:
    """For a list of names, which admits all when it is empty."""
    return choice(
        name,
        lambda rows: sorted({one for names in rows.values_list(field, flat=True) for one in names}),
        lambda value: Q((f"{field}__contains", [value])) | Q((field, [])),
    )


def listed(names: Sequence[str], otherwise: str = "all") -> str:
    return Truncator(", ".join(names)).chars(120) or otherwise


def link(text: object, page: str, *arguments: object, query: Mapping[str, str] | None = None) -> str:
    return format_html('<a href="{}">{}</a>', reverse(f"admin:{page}", args=arguments, query=query), text)


def ending(verb: str, page: str, row: Model) -> str:
    url = reverse(f"admin:{page}", args=[row.pk])
    return format_html('<a class="cp-button cp-danger" href="{0}" aria-label="{1} {2}">{1}</a>', url, verb, row)


class Filtered(admin.ModelAdmin[Any]):
    """What `admin/change_list.html` draws. Its filters are made by `choice`."""

    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    # Shown while there is no row at all.
    when_empty = "None yet."

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """The stock rule lets a URL filter by any column, and so guess at a hash or a secret."""
        filters: Any = self.list_filter
        if lookup not in [one.parameter_name for one in filters]:
            raise IncorrectLookupParameters
        return True


class _Page(ChangeList):
    model_admin: "Listing"

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.result_list = list(self.result_list)
        self.model_admin.prepare(request, self.result_list)

    def url_for_result(self, result: Any) -> str:
        return reverse(f"admin:{self.model_admin.row_page}", args=[result.name])


class Listing(Filtered):
    """A list of our own rows. It is never registered with the site, so no stock view that saves or deletes has a URL.

    Each request gets an instance of its own.
    """

    model: type[Model]
    actions = None
    preserve_filters = False
    change_list_template = "admin/change_list.html"
    # The page that a row's name leads to.
    row_page = ""
    is_live = False

    @classmethod
    def show(cls, request: HttpRequest) -> HttpResponse:
        listing = cls(cls.model, admin.site)
        title = str(listing.opts.verbose_name_plural).capitalize()
        return listing.changelist_view(request, {"title": title, "buttons": listing.buttons(request)})

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        """Their labels, with the pages that they lead to."""
        return {}

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        """Read for the whole page at once what its columns need."""

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return _Page

    def get_list_display_links(self, request: HttpRequest, list_display: Any) -> Any:
        return list_display[:1] if self.row_page else None

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """`get_queryset` holds only what the person may see."""
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_add_permission = has_delete_permission = has_change_permission
