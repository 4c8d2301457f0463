"""The packaged model on merged captures. It trained on their parts, so this guards against regressions."""

import polars as pl
import pytest

from benchmarks.mixtures import parts_of, scores
from certifier.data.captures import Corpus, read_manifests
from certifier.folder import DEFAULT_MODEL
from tests.certifier.traffic import default_model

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
