"""What the tracker knows of a flow. Pairs hold a value for each end, in the key's order."""

import numpy as np

FLOW = np.dtype(
    [
        # What each visit reads. The times are by the tracker's clock, which never goes back.
        ("visit_at", "i8"),
        ("expires_at", "i8"),
        ("ended", "?"),
        ("opened", "?"),
        ("end", "u1"),  # Why it has ended, or why it will at `expires_at`.
        ("initiator", "u1"),
        ("bucket", "i4"),
        ("begun_at", "i8"),
        # The key
        ("high", "i8", 2),
        ("low", "i8", 2),
        ("port", "u2", 2),
        ("protocol", "u1"),
        ("version", "u1"),
        ("one_way", "?"),
        # By the packets' own times
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("max_gap_us", "i8"),
        ("packets", "i8", 2),
        ("bytes", "i8", 2),
        ("data_packets", "i8", 2),
        ("opening_bytes", "i8", 2),
        ("serial", "i8"),  # How many flows began before it.
        ("syn_sequence", "u4", 2),
        ("input", "i4"),
        ("flags", "u1", 2),
        ("outcome", "u1", 2),  # As it reads if that end is the responder.
        ("opening_outcome", "u1", 2),
        ("sent_syn", "u1", 2),  # Without ACK.
        ("direction_known", "?"),
        ("continued", "?"),
    ],
    align=True,
)

OUTCOMES = ("silent", "refused", "accepted", "answered")
SILENT, REFUSED, ACCEPTED, ANSWERED = range(len(OUTCOMES))
ENDS = ("closed", "idle", "max_age", "port_reused", "evicted", "clock_jump", "end_of_input")
CLOSED, IDLE, MAX_AGE, PORT_REUSED, EVICTED, CLOCK_JUMP, END_OF_INPUT = range(len(ENDS))

SECOND = 1_000_000
OPENING_S = 3
MAX_AGE_S = 120
