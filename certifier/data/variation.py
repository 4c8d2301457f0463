"""The same traffic as another network would show it. Each edit takes and returns `sensor` flows."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from extractors.context import OPENING, HostContext
from extractors.flows.flow import OUTCOMES
from extractors.packets.packet import TCP
from extractors.profiles.context import COUNTS
from extractors.services import SERVICES, service_codes

_MAX_AGE_S = 120
_HANDSHAKE_PACKETS = 4


def got_through(outcome: str = "outcome") -> pl.Expr:
    """Whether a flow's target took it up."""
    return pl.col(outcome).is_in(["accepted", "answered"])


def recounted(flows: pl.DataFrame) -> pl.DataFrame:
    """The flows in time order, with their host context counted anew by the extractor's own code."""
    flows = flows.sort("first_seen", maintain_order=True)
    openings = np.zeros(len(flows), OPENING)
    openings["time_us"] = flows["first_seen"].dt.epoch("us")
    for end in ("src", "dst"):
        openings[end][:, 0] = flows[f"{end}_ip"].hash()
    openings["protocol"], openings["dst_port"] = flows["protocol"], flows["dst_port"]
    openings["outcome"] = flows["opening_outcome"].cast(pl.Enum(OUTCOMES)).to_physical()
    openings["fwd_bytes"], openings["bwd_bytes"] = flows["opening_fwd_bytes"], flows["opening_bwd_bytes"]
    context = HostContext(len(flows) + 1)
    columns = context.push(openings, np.iinfo(np.int64).max).T
    return flows.with_columns(
        pl.Series(count.name, column).cast(flows.schema[count.name])
        for count, column in zip(COUNTS, columns, strict=True)
    )


def paced(flows: pl.DataFrame, stretch: float = 1.0, start_s: float = 0.0) -> pl.DataFrame:
    """Begin at `start_s` after the epoch, with the gaps between flows stretched."""
    micros = pl.col("first_seen").dt.epoch("us")
    moved = ((micros - micros.min()) * stretch + start_s * 1e6).cast(pl.Int64)
    return flows.with_columns(moved.cast(flows.schema["first_seen"]))


def farther(flows: pl.DataFrame, round_trip_s: float, patience: float) -> pl.DataFrame:
    """Add a round trip to each exchange, and scale the time that the two ends take themselves."""
    exchanges = pl.min_horizontal("fwd_packets", "bwd_packets").cast(float) ** 0.7
    duration = pl.col("duration") * patience + exchanges * round_trip_s
    return flows.with_columns(duration.clip(0, _MAX_AGE_S))


def resized(flows: pl.DataFrame, side: str, payload: float, segments: float) -> pl.DataFrame:
    """Scale one side's payload, and its packets past the handshake, as another MTU or offloading does."""
    packets = pl.col(f"{side}_packets")
    extra = (packets.cast(float) - _HANDSHAKE_PACKETS).clip(0)
    scaled = {
        f"{side}_packets": packets + extra * (segments - 1),
        **{name: pl.col(name) * payload for name in (f"{side}_bytes", f"opening_{side}_bytes")},
    }
    return flows.with_columns(value.round().cast(flows.schema[name]) for name, value in scaled.items())


def padded(flows: pl.DataFrame, payload: NDArray[np.int64]) -> pl.DataFrame:
    """Add so many bytes to what each flow's initiator sent."""
    return flows.with_columns(pl.col("fwd_bytes", "opening_fwd_bytes") + pl.Series(payload))


def one_sided(flows: pl.DataFrame) -> pl.DataFrame:
    """Lose the replies. An initiator that goes on after its SYN still shows that it was accepted."""
    outcomes = []
    for name in ("outcome", "opening_outcome"):
        went_on = (pl.col("protocol") == TCP) & got_through(name)
        outcome = pl.when(went_on).then(pl.lit("accepted")).otherwise(pl.lit("silent"))
        outcomes.append(outcome.cast(flows.schema[name]).alias(name))
    replies = pl.col("bwd_packets", "bwd_bytes", "opening_bwd_bytes")
    return flows.filter(pl.col("fwd_packets") > 0).with_columns(*outcomes, replies * 0)


def on_service(flows: pl.DataFrame, service: str) -> pl.DataFrame:
    """Move the commonest service to a port of another kind."""
    moves = pl.col("service") == pl.col("service").mode().min()
    kind = pl.lit(service, flows.schema["service"])
    return flows.with_columns(service=pl.when(moves).then(kind).otherwise("service"))


def repeated(flows: pl.DataFrame, turns: NDArray[np.int64], interval_s: float) -> pl.DataFrame:
    """These rows, one after another over the first one's link, as a timer or a proxy would send them."""
    micros = (pl.int_range(pl.len()) * interval_s * 1e6).cast(pl.Int64)
    link = pl.col("src_ip", "dst_ip", "dst_port", "protocol", "service").first()
    return flows[turns].with_columns(link, first_seen=micros.cast(flows.schema["first_seen"]))


def apart(flows: pl.DataFrame, together: int, pause_s: float) -> pl.DataFrame:
    """Give every few flows a source and a target of their own, with a pause after each flow."""
    number = pl.int_range(pl.len())
    host, micros = (number // together).cast(pl.String), (number % together * pause_s * 1e6).cast(pl.Int64)
    return flows.with_columns(src_ip=host, dst_ip=host, first_seen=micros.cast(flows.schema["first_seen"]))


def scattered(flows: pl.DataFrame, column: str, choices: NDArray[np.int64]) -> pl.DataFrame:
    """Spread flows over many sources (`src_ip`) or ports (`dst_port`), one of `choices` for each."""
    flows = flows.with_columns(pl.Series(column, choices).cast(flows.schema[column]))
    codes = service_codes(flows["protocol"].to_numpy(), flows["dst_port"].to_numpy())
    return flows.with_columns(service=pl.Series(SERVICES).gather(codes)) if column == "dst_port" else flows


def reflected(flows: pl.DataFrame) -> pl.DataFrame:
    """Turn SYNs into the SYN-ACKs of a reflection, whose receiver counts as the initiator."""
    return flows.with_columns(
        src_ip="dst_ip",
        dst_ip="src_ip",
        bwd_packets="fwd_packets",
        fwd_packets=pl.col("fwd_packets") * 0,
        outcome=pl.lit("accepted"),
        opening_outcome=pl.lit("accepted"),
    )


def amid(flows: pl.DataFrame, flooders: int, neighbours: float) -> pl.DataFrame:
    """The flows that got through, while others flood their target or a NAT's other hosts visit more sites."""
    served = flows.filter(got_through(), pl.col("fwd_packets") > 0)
    flood = (pl.col("outcome") == "answered").cast(pl.Int64) * flooders
    more_hosts = (pl.col("hosts_tried") * neighbours).round().cast(flows.schema["hosts_tried"])
    return served.with_columns(pl.col("failed_sources") + flood, more_hosts)


def readdressed(flows: pl.DataFrame, end: str, address: str) -> pl.DataFrame:
    """Give the commonest source (`src`) or target (`dst`) another address."""
    column = pl.col(f"{end}_ip")
    return flows.with_columns(column.replace(commonest(flows, f"{end}_ip"), address))


def commonest(flows: pl.DataFrame, column: str) -> str:
    """The value that most flows have."""
    return str(flows[column].mode().min())
