"""Who talked to whom and when, as far as a flow table says. Most published tables leave out the addresses."""

from ipaddress import ip_address

import polars as pl

from certifier.data.layouts import profile_named
from certifier.data.table_files import LINE
from certifier.data.tables import WRITTEN, FlowTable
from certifier.errors import CertifierError

_PROTOCOLS = {"icmp": "1", "tcp": "6", "udp": "17"}
_SIZES = {
    "fwd_packets": ("fwd_packets", "Tot Fwd Pkts", "fwd_pkts_tot"),
    "bwd_packets": ("bwd_packets", "Tot Bwd Pkts", "bwd_pkts_tot"),
    "fwd_bytes": ("fwd_bytes", "TotLen Fwd Pkts", "fwd_pkts_payload.tot"),
    "bwd_bytes": ("bwd_bytes", "TotLen Bwd Pkts", "bwd_pkts_payload.tot"),
}
_MICROSECONDS_IN = {"Flow Duration": 1, "flow_duration": 1e6, "duration": 1e6}
_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f", "%I:%M:%S %p", "%I:%M %p", "%H:%M")
_DATES = {"year first": "%Y-%m-%d", "day first": "%d-%m-%Y", "month first": "%m-%d-%Y"}
_TIME = pl.Datetime("us", "UTC")


class Identities:
    """Gives one table's batches the identity columns of an extraction. What it lacks is null."""

    def __init__(self, table: FlowTable) -> None:
        self._table = table
        self._order: str | None = None

    def add_to(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The flows with addresses, ports, protocol, times and sizes."""
        features = set(profile_named(self._table.profile).names) & set(flows.columns)
        sizes = {
            name: pl.col(*features.intersection(known)).cast(pl.Int64, strict=False)
            for name, known in _SIZES.items()
        }
        (duration,) = features.intersection(_MICROSECONDS_IN)
        lasted = pl.duration(
            microseconds=(pl.col(duration) * _MICROSECONDS_IN[duration]).clip(0, 1e15).round()
        )
        return flows.with_columns(
            *(self._addresses(flows, name) for name in ("src_ip", "dst_ip")),
            *(self._numbers(flows, name, 65535) for name in ("src_port", "dst_port")),
            self._numbers(flows, "protocol", 255),
            self._times(flows),
            community_id=pl.lit(None, pl.String),
            **sizes,
        ).with_columns(last_seen=pl.col("first_seen") + lasted)

    def note(self) -> str:
        """How the table's times were read."""
        if self._order is None:
            return f"{self._table.name} gives no times, so its flows are dated 1970-01-01."
        return f"{self._table.name}: dates were read {self._order}, and times without a zone as UTC."

    def _addresses(self, flows: pl.DataFrame, name: str) -> pl.Series:
        written = _written(flows, name)
        canonical = {text: _address(text) for text in written.drop_nulls().unique()}
        return self._checked(flows, written, written.replace(canonical), "an address")

    def _numbers(self, flows: pl.DataFrame, name: str, most: int) -> pl.Series:
        written = _written(flows, name)
        text = written.str.to_lowercase().replace(_PROTOCOLS) if name == "protocol" else written
        digits = text.str.replace(r"[.,]0{1,2}$", "").str.replace(r"^(\d{1,2})\D(\d{3})$", "${1}${2}")
        numbers = digits.cast(pl.Int64, strict=False)
        return self._checked(flows, written, numbers.set(~numbers.is_between(0, most), None), f"a {name}")

    def _times(self, flows: pl.DataFrame) -> pl.Series:
        written = _written(flows, "first_seen")
        if written.is_null().all():
            return pl.zeros(len(flows), pl.Int64, eager=True).cast(_TIME).alias("first_seen")
        date = r"^(\d+)[./-](\d+)[./-](\d+)[T ]+"
        text = written.str.replace(date, "${1}-${2}-${3} ").str.replace(r" ?(Z|UTC)$", "+00")
        text = text.set(
            ~text.str.contains(r"\d{4}[- ]").fill_null(False), None
        )  # 18 could be a day or a year
        # CICFlowMeter writes the day first, so the month comes first only where the days say so.
        readings = {
            order: _parsed(text, _DATES[order]) for order in ([self._order] if self._order else _DATES)
        }
        self._order = min(readings, key=lambda order: readings[order].null_count())
        return self._checked(flows, written.fill_null(""), readings[self._order], "a date and time")

    def _checked(self, flows: pl.DataFrame, written: pl.Series, read: pl.Series, what: str) -> pl.Series:
        for row in (read.is_null() & written.is_not_null()).arg_true().head(1):
            raise CertifierError(
                f"{self._table.name}, line {flows[LINE][row]}: {written[row][:60]!r} is not {what}"
            )
        return read.alias(written.name)


def _written(flows: pl.DataFrame, name: str) -> pl.Series:
    absent = pl.repeat(None, len(flows), dtype=pl.String, eager=True)
    return flows.get_column(WRITTEN + name, default=absent).replace("", None).alias(name)


def _address(text: str) -> str | None:
    try:
        return str(ip_address(text))
    except ValueError:
        return None


def _parsed(text: pl.Series, date: str) -> pl.Series:
    written = pl.col(text.name)
    tries = (
        written.str.to_datetime(f"{date} {clock}", time_zone="UTC", time_unit="us", strict=False)
        for clock in _CLOCKS
    )
    times = pl.coalesce(tries)
    return text.to_frame().select(pl.when(times.dt.year() >= 1970).then(times)).to_series()
