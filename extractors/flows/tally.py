"""The running statistics that the dataset profiles keep for each flow. Pairs are forward, backward."""

import numpy as np

# The rows of `series`, then its columns. SQUARES is the sum of squared distances from the mean.
FWD, BWD, BOTH = range(3)
PAYLOAD, GAP, HEADER, ACTIVE, IDLE = 0, 3, 6, 8, 9
COUNT, TOTAL, LEAST, MOST, SQUARES = range(5)

# A run of payload packets, or the sum of the runs that were bulks.
RUN_PACKETS, RUN_BYTES, RUN_US, RUNS = range(4)
LEAST_BULK = 5

TALLY = np.dtype(
    [
        ("series", "f8", (IDLE + 1, SQUARES + 1)),
        ("last_us", "i8", 3),
        ("first_us", "i8"),
        ("duration_us", "i8"),
        ("burst_us", "i8"),
        ("run", "i8", (2, 4)),
        ("bulk", "i8", (2, 4)),
        ("flag_counts", "i4", (2, 8)),
        ("data_packets", "i4", 2),
        ("first_window", "i4", 2),
        ("last_window", "i4", 2),
        ("pauses", "i4"),  # Gaps of over a second.
        ("closed", "u1", 2),
        ("first_flags", "u1"),
        ("in_burst", "?"),
        ("forward_spoke_last", "?"),
    ],
    align=True,
)
