import polars as pl
import pytest
from polars.testing import assert_frame_equal

from certifier.data import splits, table_files
from certifier.data.tables import open_tables
from certifier.errors import CertifierError
from tests.certifier.flow_tables import cic_table, iot_table, sample_of, written


def test_twins_count_once_whatever_their_ports_and_counters(tmp_path):
    twins = iot_table().with_columns(pl.col("", "id.orig_p", "id.resp_p") // 2)
    sample = sample_of(pl.concat([iot_table(), twins]), tmp_path)
    assert (sample.rows_read, len(sample.flows)) == (120, 60)
    assert "" not in sample.flows.columns


def test_twins_of_different_classes_stay_in_one_part(tmp_path):
    relabelled = cic_table().filter(Label="Benign").head(12).with_columns(Label=pl.lit("Bot"))
    flows = sample_of(pl.concat([cic_table(), relabelled]), tmp_path).flows
    assert len(flows) == 102
    assert flows.group_by("Flow Duration").agg(pl.col("part").n_unique())["part"].max() == 1


def test_each_class_is_split_alike_and_weighs_the_same(tmp_path):
    sample = sample_of(pl.concat([cic_table(), cic_table(90, seed=1).filter(Label="Benign")]), tmp_path)
    counts = dict(sample.part(splits.TEST)["truth"].value_counts().rows())
    assert counts == {"Normal": 12, "DoS": 6, "CredentialAccess": 6}
    weights = sample.training_set(splits.TRAIN).flows.group_by("truth").agg(pl.sum("weight"))
    assert weights["weight"].to_list() == pytest.approx([1, 1, 1])


def test_the_sample_is_the_same_in_any_order_and_any_batches(tmp_path, monkeypatch):
    whole = sample_of(cic_table(300), tmp_path, rows_per_label=20).flows
    monkeypatch.setattr(table_files, "_CHARACTERS_AT_ONCE", 9000)
    assert len(whole) == 60
    assert_frame_equal(sample_of(cic_table(300).reverse(), tmp_path, rows_per_label=20).flows, whole)


def test_impossible_flows_are_not_learned(tmp_path):
    table = cic_table()
    table[0, "Protocol"], table[1, "Flow Duration"] = 0, -5
    assert len(sample_of(table, tmp_path).flows) == 88


def test_a_small_draw_is_part_of_a_larger_one(tmp_path):
    flows = sample_of(cic_table(), tmp_path).flows
    few, more = (set(splits.per_class(flows, rows)["Flow Duration"]) for rows in (4, 10))
    assert (len(few), len(more), few < more) == (12, 30, True)


@pytest.mark.parametrize(
    ("other", "cause"),
    [(iot_table(), "holds cic2018 flows"), (cic_table().drop("Dst Port"), "both have Dst Port")],
)
def test_tables_that_differ_are_not_mixed(other, cause, tmp_path):
    paths = [written(cic_table(), tmp_path / "a.csv"), written(other, tmp_path / "b.csv")]
    with pytest.raises(CertifierError, match=cause):
        splits.draw_sample(open_tables(paths, labelled=True))
