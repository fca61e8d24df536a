"""What one request may hold. docs/api.md states the same figures."""

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_BYTES = 8 * 1024 * 1024
MAX_DOCUMENTS = 5_000

BODY_TOO_LARGE = f"The request body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB."
TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_VALUES = f"the input holds more than the limit of {MAX_VALUES:,} values"
TOO_MANY_DOCUMENTS = f"the input holds more than the limit of {MAX_DOCUMENTS:,} documents"
TOO_MUCH_ALIASING = (
    f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_BYTES // 2**20} MiB"
)
