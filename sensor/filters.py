"""Turns what an analyst types into a filter on the lists."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network

from sensor.errors import SensorError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def values(given: Iterable[str] | None) -> list[str]:
    """The values of an option that may be repeated, or hold several with commas between."""
    return [part.strip() for text in given or () for part in text.split(",") if part.strip()]


def moment(text: str | None) -> datetime | None:
    """An ISO 8601 time, in UTC unless it names a zone, or an age such as 90m."""
    if not text:
        return None
    text = text.strip()
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        time = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SensorError(
            f"{text} is not a time: write 2026-03-01, 2026-03-01T12:30 or an age like 2h"
        ) from None


def network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise SensorError(f"{text} is not an address or a CIDR range") from None


def number(text: str, noun: str, largest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) > largest:
        raise SensorError(f"{text} is not {noun}")
    return int(text)


def choice(text: str, noun: str, choices: Sequence[str]) -> str:
    """The one of the choices that this names, in any letter case. A slip must not look like an empty list."""
    for each in sorted(choices, key=lambda each: each != text):
        if each.lower() == text.lower():
            return each
    raise SensorError(f"{text} is not {noun}" + (f": choose from {', '.join(choices)}" if choices else ""))
