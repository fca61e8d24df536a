from django.apps import AppConfig


class EngineConfig(AppConfig):
    name = "controlplane.engine"
    verbose_name = "Activity"
