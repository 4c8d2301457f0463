"""Keeps text from the wire, or from a user, as text wherever it is shown."""

import re
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def printable(text: str) -> str:
    """Spell out what a terminal would obey: escapes, line breaks and direction overrides."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iso_time(time: datetime) -> str:
    """Write a time as RFC 3339 in UTC, always with microseconds."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def length(text: str) -> timedelta | None:
    """A length of time such as 90m, if that is what the text is."""
    spelled = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", text.strip())
    return timedelta(**{_UNITS[spelled[2]]: float(spelled[1])}) if spelled else None


def counted(number: int, noun: str) -> str:
    """Write "1 flow" or "1,200 flows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
