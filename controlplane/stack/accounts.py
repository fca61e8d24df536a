"""PostgreSQL refuses to run as root, so root runs it as nobody."""

import os
import pwd
import stat
from pathlib import Path


def postgres_account() -> pwd.struct_passwd | None:
    """None where the current user will do."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def others_can_enter(path: Path) -> bool:
    path = path.resolve()
    return all(folder.stat().st_mode & stat.S_IXOTH for folder in (path, *path.parents) if folder.exists())
