"""The links in the site's frame, and which of them leads to the page that is shown."""

from django.urls import reverse

from controlplane.accounts.access import Access
from controlplane.accounts.models import Role
from controlplane.documents.values import Object

_DAILY = {
    "Overview": "admin:index",
    "Applications": "admin:matrix",
    "Clusters": "admin:clusters",
    "History": "admin:history",
    "Resources": "admin:resources",
}


def of(path: str, access: Access) -> Object:
    is_admin = access.has_role(Role.ADMIN)
    offered = {
        "Repositories": access.is_superuser and "admin:repositories",
        "Notifiers": is_admin and "admin:notifiers",
        "Users": access.is_superuser and "admin:auth_user_changelist",
        "Groups": access.is_superuser and "admin:auth_group_changelist",
        "Grants": is_admin and "admin:grants",
        "Tokens": "admin:tokens",
        "API": "api-docs",
    }
    settings = [_link(label, page, path) for label, page in offered.items() if page]
    is_within = any(link["current"] for link in settings)
    main = [_link(label, page, path) for label, page in _DAILY.items()]
    main.append({"label": "Settings", "url": settings[0]["url"], "current": "true" if is_within else ""})
    return {"main_links": main, "settings_links": settings if is_within else []}


def _link(label: str, page: str, path: str) -> Object:
    """`current` is the value of aria-current."""
    url = reverse(page)
    is_below = page != "admin:index" and path.startswith(url)
    return {"label": label, "url": url, "current": "page" if path == url else "true" if is_below else ""}
