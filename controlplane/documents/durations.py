"""Durations as Go writes them: `30s`, `1m30s`, `1.5h`."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_SECONDS)})"
_LONGEST_SECONDS = 2**63 / 1e9


def seconds_in(duration: str) -> float:
    if len(duration) > 64 or not re.fullmatch(rf"\+?(?:0|(?:{_PART})+)", duration):
        raise ValueError("must be a duration such as 30s or 1m30s, and not negative")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, duration))
    if seconds > _LONGEST_SECONDS:
        raise ValueError("is too long a duration")
    return seconds


def as_duration(seconds: float) -> str:
    hours, minutes, rest = seconds // 3600, seconds % 3600 // 60, seconds % 60
    return "".join(f"{count:g}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if count) or "0s"
