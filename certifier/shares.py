"""A count out of a total, with its uncertainty."""

import math
from typing import NamedTuple

_Z_95 = 1.959964


class Share(NamedTuple):
    """`hits` of `total`."""

    hits: int
    total: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        weight = self.total + _Z_95**2
        centre = (self.hits + _Z_95**2 / 2) / weight
        spread = self.hits * (self.total - self.hits) / max(self.total, 1)
        reach = _Z_95 * math.sqrt(spread + _Z_95**2 / 4) / weight
        return max(centre - reach, 0.0), min(centre + reach, 1.0)

    def to_json(self) -> dict[str, float | None]:
        """The counts, the share and its interval."""
        low, high = self.interval
        share = self.hits / self.total if self.total else None
        return {"count": self.hits, "total": self.total, "share": share, "low": low, "high": high}

    def __str__(self) -> str:
        if not self.total:
            return "–"
        low, high = self.interval
        digits = 2 if high < 0.05 else 0
        percent = f"{self.hits / self.total:.{digits}%} ({100 * low:.{digits}f}–{100 * high:.{digits}f})"
        return f"{self.hits:,}/{self.total:,} {percent}"
