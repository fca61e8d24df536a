from django.apps import AppConfig
from django.db.models.signals import post_migrate


class StoreConfig(AppConfig):
    name = "controlplane.store"
    verbose_name = "Desired state"

    def ready(self) -> None:
        from controlplane.store.installation import create_installation

        post_migrate.connect(create_installation, sender=self)
