import polars as pl
import pytest

from certifier.data.captures import Corpus, choose, read_manifests
from certifier.errors import CertifierError
from tests.certifier.traffic import corpus_in


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return corpus_in(tmp_path_factory.mktemp("corpus"))


def read(manifest, text):
    other = manifest.with_name("other.csv")
    other.write_text(text, encoding="utf-8")
    return read_manifests([other])


def test_flows_that_miss_an_attacks_filter_are_unlabelled_and_not_normal(manifest):
    flows = Corpus.extract(read_manifests([manifest.parent]), "sensor").flows.filter(publisher="a")
    counts = flows.group_by("capture", "truth").len().sort("capture", "len").rows()
    assert counts == [(0, None, 3), (0, "Probe", 40), (1, "Normal", 30)]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
        lambda text: "\ufeffOur captures,,\n\n" + text + ",,,\n",
        lambda text: (
            text.replace("victim_port", "Victim Port").replace("Probe", " PROBE ").replace("tcp", "6")
        ),
    ],
)
def test_a_manifest_as_a_spreadsheet_saves_it_reads_the_same(manifest, saved):
    assert read(manifest, saved(manifest.read_text())) == read_manifests([manifest])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Probe", "Scan", "line 2: unknown label 'Scan'"),
        ("a-web.pcap", "gone.pcap", "line 3: there is no capture"),
        ("10.0.0.9", "10.0.0", "line 2: '10.0.0' does not appear"),
        ("tcp,*", "tcp,70000", "'70000' is not a port"),
        ("file,", "name,", "needs UTF-8 text with the columns file and label"),
        ("b-web.pcap", "a-web.pcap", "listed twice"),
    ],
)
def test_a_bad_row_is_named(manifest, old, new, cause):
    with pytest.raises(CertifierError, match=cause):
        read(manifest, manifest.read_text().replace(old, new))


def test_a_filter_that_matches_nothing_is_pointed_out(manifest):
    corpus = Corpus.extract(read(manifest, "file,label,attacker\na-scan.pcap,Probe,10.9.9.9\n"), "sensor")
    assert corpus.flows.filter(pl.col("truth").is_not_null()).is_empty()
    assert "has no flow that matches its row" in corpus.problems[0]


def test_a_misspelt_publisher_cannot_leak_into_training(manifest):
    entries = read_manifests([manifest])
    assert {entry.publisher for entry in choose(entries, ["a"], keep=False)} == {"b"}
    with pytest.raises(CertifierError, match="no capture has the publisher 'A'"):
        choose(entries, ["A"], keep=False)
