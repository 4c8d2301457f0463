from contextlib import closing
from datetime import timedelta

import polars as pl

from extractors.meter import FlowMeter
from sensor import triage
from sensor.daemon.folder_feed import FolderFeed
from sensor.daemon.post import Post
from sensor.intake import Intake
from storage import checkpoints
from storage.filter import Filter
from tests.sensor.factories import START, add, assert_consistent, collected, rule_model, sql


def test_a_flow_that_a_stop_cut_short_leaves_its_triage_to_the_whole_one(store, tmp_path):
    chosen, cut = rule_model(watch=tmp_path), collected(2)
    add(store, cut)
    with store.write() as db:
        triage.act(db, "me", "escalate", "alerts", Filter(ports=[1025]), "Look at this")
        stopped = {"steps": [], "flushed_us": int(START.timestamp() + 1) * 10**6}
        checkpoints.save_json(db, "default", "journal", stopped)

    intake = Intake(store, chosen.model, chosen.settings)
    [whole] = intake.classify(cut.with_columns(pl.col("last_seen") + timedelta(seconds=9)))
    feed = FolderFeed(store, chosen.settings, FlowMeter("sensor"), Post(chosen.settings))
    with closing(feed):
        feed.start()
        with store.write() as db:
            intake.write(db, whole)
            feed.commit(db, whole.rows)
    states = sql(store, "SELECT flow_id, triage FROM uncertified_alerts ORDER BY 1")
    assert states == list(zip(whole.rows["flow_id"], ["new", "escalated"], strict=True))
    assert_consistent(store)
