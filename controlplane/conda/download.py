"""`python -m controlplane.conda.download PREFIX PACKAGE...`. On failure it prints what to do about it."""

import asyncio
import os
import platform
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.exceptions import SolverError


async def download(prefix: Path, packages: list[str], channel: str) -> None:
    gateway = Gateway(cache_dir=prefix.parent / "repodata")
    records = await solve([channel], packages, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(
        records,
        prefix,
        cache_dir=prefix.parent / "packages",
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )


def main() -> int:
    channel = os.environ.get("CONTROLPLANE_CONDA_CHANNEL") or "conda-forge"
    try:
        asyncio.run(download(Path(sys.argv[1]), sys.argv[2:], channel))
    except SolverError as error:
        print(
            f"conda-forge has no build for {platform.system()} on {platform.machine()}. Bring your own "
            f"with --kubeconfig FILE, DATABASE_URL or REDIS_URL.\n{error}"
        )
    except Exception as error:
        print(
            "The download from conda-forge failed. Check the network, proxy and free disk space, or name a "
            f"mirror in CONTROLPLANE_CONDA_CHANNEL, and run the command again.\n{error}"
        )
    except KeyboardInterrupt:
        print("The download was interrupted.")
    else:
        return 0
    return 1


if __name__ == "__main__":
    exit_code = main()
    sys.stdout.flush()
    # The installer's threads can crash the interpreter while it shuts down.
    os._exit(exit_code)
