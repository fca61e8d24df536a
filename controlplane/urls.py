from django.conf import settings
from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView

admin.autodiscover()

handler400 = "controlplane.dashboard.errors.bad_request"
handler403 = "controlplane.dashboard.errors.forbidden"
handler404 = "controlplane.dashboard.errors.not_found"
handler500 = "controlplane.dashboard.errors.server_error"

to_admin = RedirectView.as_view(pattern_name="admin:index")

sign_on: list[URLPattern | URLResolver] = []
if settings.OIDC_ISSUER:
    to_login = RedirectView.as_view(pattern_name="admin:login")
    sign_on = [
        path("accounts/", include("allauth.socialaccount.providers.openid_connect.urls")),
        # Where allauth sends a sign-in that does not go through. None of its own account pages is served.
        *(
            path(f"accounts/{name}/", to_login, name=name)
            for name in ("account_login", "account_inactive", "socialaccount_login_cancelled", "socialaccount_signup")
        ),
    ]

urlpatterns = [
    path("", to_admin),
    path("admin", to_admin),
    path("admin/", admin.site.urls),
    *sign_on,
    path("", include("api.urls")),
]
