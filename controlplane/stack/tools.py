"""The servers' programs, installed once from conda-forge into a cache that all stacks share."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from controlplane.conda.installing import InstallError, installed
from controlplane.stack.accounts import others_can_enter, postgres_account
from controlplane.stack.errors import StackError

# A stack's data folder opens only under the PostgreSQL major version that made it.
POSTGRES = ("postgresql 17.*",)
REDIS = ("redis-server 8.*",)

SHARED_CACHE = Path("/var/cache/controlplane")


def kubernetes_for(machine: str) -> tuple[str, ...]:
    """Only later releases are built for Arm. Elsewhere the pins stay, since etcd's data cannot skip a minor version."""
    if machine in ("aarch64", "arm64"):
        return "etcd 3.7.*", "kubernetes-server >=1.34,<1.38", "kubernetes-client >=1.34,<1.38"
    return "etcd >=3.4,<3.6", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*"


KUBERNETES = kubernetes_for(platform.machine())


def cache_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "controlplane"
    # Root's home is usually closed to the account that runs PostgreSQL.
    return SHARED_CACHE if postgres_account() and not others_can_enter(cache) else cache


def programs(packages: Sequence[str]) -> Path:
    """The folder that holds the packages' programs."""
    cache = cache_directory().absolute()

    def announce(names: str) -> None:
        print(f"Installing {names} into {cache} (first run only) ...", flush=True)

    try:
        return installed(packages, cache, announce)
    except InstallError as error:
        raise StackError(error) from None
