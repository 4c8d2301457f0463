"""A connection whose rows under both original tools were worked out by hand."""

from tests.extractors.factories import tcp

# Microseconds, from the server, flags, header, payload, window.
_PACKETS = [
    (0, False, "S", 40, 0, 29200),
    (100, True, "SA", 40, 0, 28960),
    (200, False, "A", 32, 0, 229),
    (300, False, "PA", 32, 100, 229),
    (500, True, "PA", 32, 200, 227),
    (6_000_500, False, "PA", 32, 50, 237),
    (6_000_600, False, "FA", 32, 0, 237),
    (6_000_700, True, "FA", 32, 0, 226),
    (6_000_800, False, "A", 32, 0, 237),
]
VECTOR = [
    (time / 1e6, tcp(flags, size, back, window=window, options=[("NOP", None)] * (header - 20)))
    for time, back, flags, header, size, window in _PACKETS
]
