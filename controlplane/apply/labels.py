"""The labels and annotations that we set on objects, or read from them."""

PREFIX = "controlplane.internal/"
INSTALLATION_LABEL = f"{PREFIX}installation"
OWNER_LABEL = f"{PREFIX}owner"
RELEASED = f"{PREFIX}released"
REPLACE = f"{PREFIX}replace"
HOOK_RUN = f"{PREFIX}hook-run"
PRUNE = f"{PREFIX}prune"
