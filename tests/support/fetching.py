import pytest

from controlplane.sources.errors import SourceError


@pytest.fixture(autouse=True)
def own_cache(settings, tmp_path):
    settings.CACHE_DIR = tmp_path / "cache"
    return settings.CACHE_DIR / "fetched"


def failure(call, *arguments):
    """Such as "NotFound: There is no …"."""
    with pytest.raises(SourceError) as raised:
        call(*arguments)
    return f"{raised.value.reason}: {raised.value}"
