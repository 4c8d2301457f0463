"""Flow ids: 18 characters that depend on the flow alone, and sort by its first millisecond.

They are text because JSON readers round integers above 2**53, and so few bits would collide in a flood.
"""

from hashlib import blake2b

import numpy as np
import polars as pl

_ALPHABET = np.frombuffer(b"0123456789abcdefghjkmnpqrstvwxyz", np.uint8)  # Crockford's base 32
_HALF = 9  # Characters of time, and of hash.
_IDENTITY = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")
_SIZES = ("fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes")


class FlowIds:
    """Names the flows of one stream, batch after batch."""

    def __init__(self, sensor: str, profile: str) -> None:
        self._scope = f"{sensor} {profile}"
        self._previous = pl.Series(dtype=pl.String)

    def __call__(self, flows: pl.DataFrame) -> pl.Series:
        """An id for each flow. Twins, which a coarse clock can make, are told apart by their order.

        Flows that lack an identity of their own, as a table's rows may, bring one in a column `origin`.
        """
        names = [*_IDENTITY, *_SIZES, *{"origin"}.intersection(flows.columns)]
        times = (pl.col(name).dt.epoch("us") for name in ("first_seen", "last_seen"))
        facts = [fact.cast(pl.String).fill_null("") for fact in (*times, *map(pl.col, names))]
        keys = flows.select(key=pl.concat_str(facts, separator=" "))["key"]
        twin = pl.int_range(pl.len()).over("key")
        numbered = pl.concat([self._previous.alias("key"), keys]).to_frame()
        texts = numbered.select(pl.concat_str(pl.lit(self._scope), "key", twin, separator=" ")).to_series()
        self._previous = keys
        digests = [blake2b(text, digest_size=8).digest() for text in texts.tail(len(keys)).cast(pl.Binary)]
        milliseconds = flows["first_seen"].dt.epoch("ms").clip(0, 32**_HALF - 1).to_numpy()
        halves = (milliseconds, np.frombuffer(b"".join(digests), "<i8"))
        digits = np.hstack([half[:, None] >> np.arange(5 * _HALF - 5, -1, -5) & 31 for half in halves])
        return pl.Series("flow_id", _ALPHABET[digits].view(f"S{2 * _HALF}").ravel()).cast(pl.String)
