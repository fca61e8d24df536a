from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from controlplane import probes

to_admin = RedirectView.as_view(pattern_name="admin:index")

urlpatterns = [
    path("", to_admin),
    path("admin", to_admin),
    path("admin/", admin.site.urls),
    path("healthz", probes.healthz),
    path("readyz", probes.readyz),
    path("", include("api.urls")),
]
