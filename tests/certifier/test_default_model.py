"""The packaged model on merged captures. It trained on their parts, so this guards against regressions."""

import itertools

import polars as pl
import pytest

from benchmarks.mixtures import parts_of, scores
from certifier.data.captures import Corpus, read_manifests
from certifier.evaluation import judge
from certifier.folder import DEFAULT_MODEL
from certifier.scores import CERTIFIED_ALERT
from extractors.extraction import Extraction
from extractors.flows.flow import OUTCOMES
from extractors.profiles.context import COUNTS
from extractors.services import SERVICES
from tests.certifier.traffic import default_model, save
from tests.extractors.factories import conversation, tcp

DESKTOPS = ("reddit.pcap", "dailymail.pcap", "jsu.pcap", "teams.pcap", "iphone.pcap", "reference_1998.pcap")


@pytest.fixture(scope="module")
def parts(corpus):
    entries = read_manifests([corpus / "captures"])

    def named(end, *names):
        chosen = [entry for entry in entries if entry.path.name in names]
        return parts_of(Corpus.extract(chosen, "sensor"), end)

    return named


def assert_quiet(result, least_flows):
    assert result.certified.total >= least_flows
    assert (result.certified.hits, result.false_incidents.hits) == (0, 0)
    assert result.weak_or_abstained.hits <= 0.005 * result.certified.total


def test_it_fits_in_the_package():
    assert sum(path.stat().st_size for path in DEFAULT_MODEL.iterdir()) < 5_000_000


def test_many_desktops_behind_one_address_stay_quiet(parts):
    assert_quiet(scores(default_model(), [parts("src", *DESKTOPS)]), 600)


def test_a_busy_servers_real_clients_stay_quiet_under_a_flood(parts):
    (server,) = parts("dst", "knot-live.raw.pcap")
    early = server._replace(flows=server.flows.filter(pl.int_range(pl.len()) < 1500))
    result = scores(default_model(), [[early, *parts("dst", "amp.UDP.snmp.src161.pcapng")]])
    assert_quiet(result, 1400)
    assert result.right_class == (1, 1)


def test_a_campaign_from_a_working_host_is_caught_and_its_work_stays_quiet(parts):
    (desktop,) = parts("src", "jsu.pcap")
    campaigns = parts("src", "syn_scan.pcap", "bruteForce.pcapng", "udp__flood.pcap")
    result = scores(default_model(), [[desktop, campaign] for campaign in campaigns])
    assert_quiet(result, 300)
    assert result.right_class == (3, 3)


def test_a_spoofed_flood_shows_although_the_open_port_accepts_it(tmp_path):
    sources = [(f"198.18.{n // 250}.{n % 250 + 1}", "10.0.0.2") for n in range(800)]
    syns = [(n / 200, tcp("S", hosts=ends)) for n, ends in enumerate(sources)]
    replies = [(n / 200 + 0.001, tcp("SA", back=True, hosts=ends)) for n, ends in enumerate(sources)]
    capture = save(tmp_path / "flood.pcap", syns + replies + conversation(2))
    verdicts = judge(default_model(), pl.concat(Extraction([capture])))
    counted = verdicts.group_by("outcome", "label", "status").len().sort("len").rows()
    assert counted == [("answered", "Normal", "certified", 1), ("accepted", "DoS", "certified", 800)]


def test_no_kind_of_flow_is_a_certified_alert_by_itself():
    sizes = [(1, 0, 0, 0), (2, 40, 0, 3), (12, 950, 1700, 3), (60, 5000, 20_000, 30), (4, 100, 60, 60)]
    kinds = itertools.product((6, 17), SERVICES[:-2], OUTCOMES, sizes)
    names = ("protocol", "service", "outcome", "fwd_packets", "fwd_bytes", "bwd_bytes", "duration")
    lone = pl.DataFrame([(*kind, *size) for *kind, size in kinds], names, orient="row")
    failed = pl.col("outcome").is_in(["silent", "refused"]).cast(int)
    context = {count.name: failed if "failed" in count.name else 1 for count in COUNTS}
    lone = lone.with_columns(**context | {"requests_answered_alike": 0})
    possible = lone.filter((pl.col("bwd_bytes") > 0) == (pl.col("outcome") == "answered"))
    assert judge(default_model(), possible).filter(CERTIFIED_ALERT).is_empty()


@pytest.mark.parametrize(
    "capture", ["sensors/paired-vast/example.pcap.gz", "reference/inputs/ssh_interactive.pcap"]
)
def test_one_long_ssh_session_is_quiet(corpus, capture):
    assert (
        judge(default_model(), pl.concat(Extraction([corpus / capture]))).filter(CERTIFIED_ALERT).is_empty()
    )
