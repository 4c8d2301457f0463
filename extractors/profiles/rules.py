"""The three ways to cut packets into flows."""

from enum import IntEnum


class Rules(IntEnum):
    """Whose rules say where flows begin and end."""

    SENSOR = 0
    ZEEK = 1
    CIC = 2


SENSOR, ZEEK, CIC = map(int, Rules)  # For compiled code.
