from importlib import import_module

from django.apps import AppConfig
from django.conf import settings


class AccountsConfig(AppConfig):
    name = "controlplane.accounts"
    verbose_name = "Access"

    def ready(self) -> None:
        if settings.OIDC_ISSUER:
            import_module("controlplane.accounts.oidc")
