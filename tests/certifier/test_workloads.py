"""The benchmark's flows must be what it says they are."""

from benchmarks.workloads import Workloads, timed
from certifier.flows import FlowCertifier
from tests.certifier.traffic import corpus_in, default_model, save, udp_scan


def test_distinct_flows_share_no_votes_and_come_from_no_publisher_that_was_tuned_on(tmp_path):
    corpus_in(tmp_path, publishers=("zeek", "stranger"))
    save(tmp_path / "unlisted.pcap", udp_scan())
    work = Workloads(tmp_path, default_model().spec)
    flows = work.distinct()
    assert set(flows["publisher"]) == work.unseen == {"stranger"}
    assert FlowCertifier(default_model()).certify(flows)["seed"].is_unique().all()
    assert 17 in work.unlisted()["protocol"] and 6 not in work.unlisted()["protocol"]


def test_every_vote_of_a_timed_run_is_counted(tmp_path):
    corpus_in(tmp_path)
    flows = Workloads(tmp_path, default_model().spec).distinct().head(3)
    assert timed(default_model(), flows, samples=50, runs=3).passes == 3 * (20 + 50)
