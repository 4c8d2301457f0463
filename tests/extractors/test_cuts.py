"""The same packets give the same table, however they are cut."""

import random
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import fragment

from extractors import extraction
from extractors.captures.parser import CaptureParser
from extractors.errors import ExtractionError
from extractors.frames import Frames
from extractors.meter import FlowMeter
from extractors.profiles import PROFILES
from tests.extractors.factories import START_US, frames, pcap, pcapng, table, tcp, udp, unreachable

ENDS = [{"ports": (40_000 + n, port)} for n in range(4) for port in (22, 53, 80)]
ENDS.append({"hosts": ("2001:db8::1", "2001:db8::2")})
KINDS = [("S", 0), ("SA", 0), ("A", 0), ("PA", 30), ("PA", 700), ("FA", 0), ("R", 0)]
PACKETS = [tcp(*kind, back, **ends) for ends in ENDS for kind in KINDS for back in (False, True)]
PACKETS += [udp(9, back, **ends) for ends in ENDS for back in (False, True)]
PACKETS += [*fragment(udp(100), 40) * 8, *(unreachable(udp(**ends)) for ends in ENDS[:-1])]
POOL = frames((0, packet) for packet in PACKETS)
STEPS_US = [0, 50, 3000, 400_000, 2_000_000, 70_000_000, -2000, -60_000_000]

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 1 << 32)
cuts = st.lists(st.integers(0, 600), max_size=6).map(lambda places: [0, *sorted(places), 600])


def traffic(seed, steps=STEPS_US):
    """Packets of a few connections in no sensible order, with copies, pauses and jumps of the clock."""
    draw = random.Random(seed)
    times = START_US + np.cumsum(draw.choices(steps, [30, 30, 30, 30, 8, 1, 3, 0.5][: len(steps)], k=600))
    chosen = [frame for frame in draw.choices(POOL, k=600) for _ in range(1 + (draw.random() < 0.1))]
    return [(int(time), *frame[1:]) for time, frame in zip(times, chosen, strict=False)]


def metered(parts, profile, max_flows, restart=False):
    meter, batches = FlowMeter(profile, max_flows=max_flows), []
    for index, part in enumerate(parts):
        meter.feed(Frames.of(part))
        if index % 2:
            batches.append(meter.take())
        if restart:
            saved, meter = meter.checkpoint(), FlowMeter(profile, max_flows=max_flows)
            meter.restore(saved)
    meter.finish()
    return pl.concat([*batches, meter.take()]), meter.report


@pytest.mark.parametrize("profile", ["sensor", "cic2018", "rtiot2022"])
@quick
@given(seed=seeds, places=cuts, max_flows=st.sampled_from([3, 20, 500]))
def test_any_cut_into_batches(profile, seed, places, max_flows):
    packets = traffic(seed)
    whole, report = metered([packets], profile, max_flows)
    cut, cut_report = metered([packets[a:b] for a, b in pairwise(places)], profile, max_flows)
    assert cut.equals(whole) and cut_report == report
    if profile == "sensor":
        assert whole["fwd_packets"].sum() + whole["bwd_packets"].sum() + report.skipped.total() == 600
        for feature in PROFILES[profile].features:
            assert feature.categories or whole[feature.name].is_between(*feature.bounds).all()


@quick
@given(seed=seeds, places=cuts, writers=st.permutations([pcap, pcapng]))
def test_any_cut_into_files(tmp_path_factory, seed, places, writers):
    packets, folder = traffic(seed, STEPS_US[:6]), tmp_path_factory.mktemp("cut")
    for index, (a, b) in enumerate(pairwise(places)):
        (folder / f"part{index}").write_bytes(writers[index % 2](packets[a:b]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extraction, "BATCH_FLOWS", 10)
        cut = table(extraction.Extraction(folder, max_flows=500))
    assert cut.equals(metered([packets], "sensor", 500)[0].drop("input"))


@pytest.mark.parametrize("write", [pcap, pcapng])
@quick
@given(seed=seeds, step=st.integers(1, 300))
def test_a_growing_file_can_be_parsed_at_any_length(write, seed, step):
    packets = traffic(seed)[:12]
    content, parser, found = write(packets[:5]) + write(packets[5:]), CaptureParser(), []
    for length in range(0, len(content) + step, step):
        data, records = parser.parse(np.frombuffer(bytearray(content[parser.offset : length]), np.uint8))
        found += [(t, link, wire, data[at : at + n].tobytes()) for t, at, n, wire, link in records.tolist()]
    assert found == packets and parser.offset == len(content)


@pytest.mark.parametrize("profile", ["sensor", "cic2018", "rtiot2022"])
def test_a_meter_goes_on_from_its_checkpoint(profile):
    packets = traffic(1)
    whole, report = metered([packets], profile, 20)
    resumed, resumed_report = metered([packets[:170], packets[170:400], packets[400:]], profile, 20, True)
    assert resumed.equals(whole) and resumed_report == report


def test_a_checkpoint_that_does_not_fit_is_refused():
    saved = FlowMeter("cic2018", max_flows=8).checkpoint()
    for meter, content in [
        (FlowMeter("sensor", max_flows=8), saved),
        (FlowMeter("cic2018", max_flows=9), saved),
        (FlowMeter("cic2018", max_flows=8), saved[:-40]),
    ]:
        with pytest.raises(ExtractionError, match="the checkpoint is"):
            meter.restore(content)
