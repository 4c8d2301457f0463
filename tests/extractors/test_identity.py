import json

import pytest

from extractors.extraction import Extraction
from tests.extractors.factories import only, table, udp


@pytest.mark.parametrize(("baseline", "seed"), [("baseline_deflt.json", 0), ("baseline_seed1.json", 1)])
def test_community_ids_equal_the_published_ones(corpus, baseline, seed):
    folder = corpus / "sensors/community-id"
    published = {
        (entry["saddr"], entry["daddr"], entry["sport"] or 0, entry["dport"] or 0, entry["proto"]): entry[
            "communityid"
        ]
        for entry in json.loads((folder / "baseline" / baseline).read_text())
    }
    flows = table(Extraction(folder / "pcaps/combined.pcap.gz", community_seed=seed))
    for *key, ours in flows.select(
        "src_ip", "dst_ip", "src_port", "dst_port", "protocol", "community_id"
    ).rows():
        assert ours == published[tuple(key)]
    assert set(flows["community_id"]) == set(published.values())


def test_the_specifications_own_example():
    for back in (False, True):
        flow = only([(0, udp(back=back, ports=(54585, 53), hosts=("192.168.1.52", "8.8.8.8")))])
        assert flow["community_id"] == "1:d/FP5EW3wiY1vCndhwleRRKHowQ="


@pytest.mark.parametrize(
    "hosts", [("255.0.128.1", "0.0.0.0"), ("fe80::1", "::1"), ("::ffff:1.2.3.4", "ff02::2")]
)
def test_addresses_are_spelled_as_usual(hosts):
    flow = only([(0, udp(hosts=hosts))])
    assert (flow["src_ip"], flow["dst_ip"]) == hosts
