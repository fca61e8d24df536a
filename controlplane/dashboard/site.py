from django.contrib.admin import AdminSite
from django.contrib.admin.apps import AdminConfig
from django.http import HttpRequest


class Site(AdminSite):
    site_header = site_title = "controlplane"
    index_title = "Overview"
    site_url = None

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and getattr(request.user, "is_superuser", False)


class Config(AdminConfig):
    default = False
    default_site = "controlplane.dashboard.site.Site"
