"""What one repository or chart may cost. docs/sources.md states the same figures."""

from controlplane.sources.errors import Reason, SourceError

MIB = 2**20

CONNECT_SECONDS = 10
ASK_SECONDS = 30
FETCH_SECONDS = 300
DOWNLOAD_SECONDS = 120
MAX_REDIRECTS = 5

MAX_PATHS = 250_000
MAX_PATH_BYTES = 4_000
MAX_DEPTH = 100
MAX_LINKS = 10_000
MAX_LINK_BYTES = 1_024
MAX_LINK_HOPS = 40
MAX_FILE_BYTES = 32 * MIB
# Of what one call reads or exports, and of an unpacked chart.
MAX_USED_BYTES = 128 * MIB
MAX_USED_FILES = 20_000

MAX_INDEX_BYTES = 128 * MIB
MAX_ARCHIVE_BYTES = 32 * MIB
MAX_TAGS = 100_000

MAX_CLONE_BYTES = 1024 * MIB
MAX_CLONE_COMMITS = 200
MAX_CACHE_BYTES = 4096 * MIB
MAX_CACHE_IDLE_SECONDS = 7 * 24 * 3600


def too_large(what: str, most: int) -> SourceError:
    return SourceError(Reason.LIMIT_EXCEEDED, f"{what} is larger than the limit of {most // MIB} MiB.")


def too_slow(what: str, seconds: float) -> SourceError:
    return SourceError(Reason.FETCH_FAILED, f"{what} took more than {seconds:g} s.")


def too_many(what: str, most: int, things: str) -> SourceError:
    return SourceError(Reason.LIMIT_EXCEEDED, f"{what} holds more than the limit of {most:,} {things}.")
