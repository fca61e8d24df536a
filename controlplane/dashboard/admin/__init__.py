from controlplane.dashboard.admin import activity, clusters, resources, tokens

__all__ = ["activity", "clusters", "resources", "tokens"]
