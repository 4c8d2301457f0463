import polars as pl

from certifier import tuning


def test_a_long_capture_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_LEARNED", 700)
    flows = pl.DataFrame({"number": range(20_000)})
    sample = tuning.sample_of(flows.iter_slices(300))["number"]
    assert len(sample) == sample.n_unique() == 1000
    assert (sample // 5000).value_counts()["count"].min() > 200


def test_a_short_one_is_kept_whole():
    flows = pl.DataFrame({"number": range(50)})
    assert tuning.sample_of(flows.iter_slices(7)).sort("number").equals(flows)
