import polars as pl
import pytest

from certifier.data import variation
from certifier.data.captures import Corpus, read_manifests
from certifier.data.mixture import CLASS_SHARES, training_set
from certifier.wire import wire_threat
from extractors.extraction import Extraction
from extractors.profiles.context import COUNTS
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.traffic import browsing, corpus_in, save, scan

CONTEXT = [count.name for count in COUNTS]


def extracted(path):
    return pl.concat(Extraction([path])).sort("first_seen", maintain_order=True)


def test_recounting_gives_the_context_of_the_extractor():
    flows = extracted(DEMO_CAPTURE)
    assert variation.recounted(flows.with_columns(pl.col(CONTEXT) * 0)).equals(flows)


def test_losing_the_replies_gives_what_a_one_sided_capture_gives(tmp_path):
    packets = scan() + browsing()
    forward = [step for step in packets if step[1].src in ("10.0.0.9", "10.0.1.1")]
    seen = [name for name in wire_threat().inputs if name != "duration"]
    varied = variation.recounted(variation.one_sided(extracted(save(tmp_path / "both.pcap", packets))))
    assert varied.select(seen).equals(extracted(save(tmp_path / "one.pcap", forward)).select(seen))


def test_a_big_capture_does_not_become_its_class(tmp_path):
    manifest = corpus_in(tmp_path)
    save(tmp_path / "a-scan.pcap", scan(800))
    corpus = Corpus.extract(read_manifests([manifest]), "sensor")
    flows = training_set(corpus).flows
    weights = dict(flows.filter(truth="Probe").group_by("publisher").agg(pl.sum("weight")).rows())
    assert weights == pytest.approx(dict.fromkeys("ab", CLASS_SHARES["Probe"] / 2))
    assert flows["truth"].null_count() == 0
    assert wire_threat().encode(flows).min() >= 0


def test_a_publisher_that_is_left_out_is_not_even_background(tmp_path):
    manifest = corpus_in(tmp_path, "abc")
    entries = read_manifests([manifest])
    left_out = training_set(Corpus.extract(entries, "sensor").without(["c"]))
    never_there = training_set(Corpus.extract(entries[:4], "sensor"))
    assert left_out.flows.equals(never_there.flows)
    assert [source.publisher for source in left_out.sources] == ["a", "b"]
