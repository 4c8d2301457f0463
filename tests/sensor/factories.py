"""Flows to order, and a model whose verdicts follow from `fwd_bytes`. The certifier is the real one."""

import math
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sqlalchemy import text

from certifier.folder import CLASSES, FORMAT, SPEC_FILE, ModelSpec
from certifier.model import Model
from certifier.threat import Axis, ThreatModel
from extractors.profiles import PROFILES
from sensor.certifying import Backlog
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.settings import Settings
from storage import counters, queue

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
SIGMA = 0.05

# Each kind of flow: its class without noise, and the classes' shares under noise.
KINDS = {
    "normal": ("Normal", {"Normal": 1}),
    "probe": ("Probe", {"Probe": 1}),
    "dos": ("DoS", {"DoS": 1}),
    "login": ("CredentialAccess", {"CredentialAccess": 1}),
    "weak": ("Probe", {"Probe": 0.75, "Normal": 0.25}),
    "overturned": ("Probe", {"Normal": 1}),
    "evasive": ("Normal", {"Probe": 1}),
    "renamed": ("DoS", {"Probe": 1}),
    "torn": ("Normal", {"Normal": 0.34, "Probe": 0.33, "DoS": 0.33}),
}


class RuleClassifier:
    """Reads the kind from log(1 + size), and draws on the noise's low digits for the shares."""

    device, dtype = "cpu", "float64"

    def logits(self, points, noisy):
        values = noisy[..., 0]
        kinds = np.rint(values).astype(int).clip(0, len(KINDS) - 1)
        exact = np.abs(values - np.log1p(np.rint(np.expm1(values)))) < 1e-12
        classes = np.zeros_like(kinds)
        for number, (base, shares) in enumerate(KINDS.values()):
            drawn = np.searchsorted(np.cumsum(list(shares.values()))[:-1], values * 1e6 % 1)
            smoothed = np.array([CLASSES.index(name) for name in shares])[drawn]
            classes = np.where(kinds == number, np.where(exact, CLASSES.index(base), smoothed), classes)
        return np.eye(len(CLASSES), dtype=np.float32)[classes]


def rule_model(folder=Path("unsaved"), version=0, fixed="protocol", **settings):
    size = Axis(name="fwd_bytes", unit="bytes", log=True, low=0, whole=True, noise=SIGMA, moved=True)
    spec = ModelSpec(
        format=FORMAT,
        profile="sensor",
        classes=CLASSES,
        threat=ThreatModel(name="wire", axes=(size, Axis(name=fixed)), target=1.2 * SIGMA, cell=0.001),
        classifier="packed",
        options={"version": version},
        bias=(0,) * len(CLASSES),
        base=None,
        weights_sha256="",
    )
    if folder.is_dir():
        (folder / SPEC_FILE).write_text(spec.to_json())
    chosen = ChosenModel(Settings(**settings), folder, spec)
    chosen.model = Model(spec, RuleClassifier())
    return chosen


def flows(count, kind="probe", *, at=0.0, every=0.01, **fields):
    """Flows at a steady pace. A field, or the kind, may be a function of the flow's number."""
    kinds = kind if callable(kind) else lambda _: kind
    usual = {
        "community_id": "1:x",
        "src_ip": "10.0.0.9",
        "src_port": lambda i: 1024 + i % 60_000,
        "dst_ip": "10.0.0.1",
        "dst_port": 80,
        "protocol": 6,
        "fwd_packets": 1,
        "bwd_packets": 0,
        "fwd_bytes": lambda i: round(math.expm1(list(KINDS).index(kinds(i)))),
        "bwd_bytes": 0,
        "outcome": "silent",
        "capture_id": None,
    }
    times = [START + timedelta(seconds=at + every * i) for i in range(count)]
    columns = {
        name: [v(i) if callable(v) else v for i in range(count)] for name, v in (usual | fields).items()
    }
    batch = pl.DataFrame({"first_seen": times, "last_seen": times, **columns})
    for feature in PROFILES["sensor"].features:
        if feature.name not in batch.columns:
            batch = batch.with_columns(pl.lit((*feature.categories, 0)[0]).alias(feature.name))
    return batch


def add(store, *batches, model=None):
    """Store batches as pending, and return how many flows were new."""
    model = model or rule_model()
    adopt(store, model)
    intake = Intake(store, model.model, model.settings)
    return sum(intake.add(batch) for batch in batches)


def certify(store, model=None):
    model = model or rule_model()
    backlogs = (Backlog(store, model.settings, model.spec.id, each) for each in (queue.ALERTS, queue.OTHERS))
    return sum(backlog.work_off(model.certifier) for backlog in backlogs)


def sql(store, query):
    with store.read() as db:
        return [tuple(row) for row in db.execute(text(query))]


def assert_consistent(store):
    """What is kept by differences equals what the flows and certificates say."""
    with store.read() as db:
        totals = counters.read(db)
    statuses = Counter(dict(sql(store, "SELECT status, count(*) FROM verdicts GROUP BY status")))
    assert Counter({name: totals[name] for name in counters.STATUSES}) == statuses

    def rows(source):
        return sorted(sql(store, f"SELECT flow_id, label, status FROM {source}"))

    proved = "label <> 'Normal' AND status = 'certified'"
    suspect = "predicted <> 'Normal' OR label <> 'Normal' OR status = 'abstained'"
    assert rows("certified_alerts") == rows(f"verdicts WHERE {proved}")
    assert rows("uncertified_alerts") == rows(f"verdicts WHERE ({suspect}) AND NOT ({proved})")
    recounted = """
        SELECT incident_id, count(*), count(CASE WHEN certified THEN 1 END), count(DISTINCT src_ip),
            count(DISTINCT dst_ip), count(DISTINCT dst_port), min(a.first_seen), max(a.last_seen)
        FROM alerts a JOIN flows USING (flow_id) WHERE incident_id IS NOT NULL GROUP BY 1 ORDER BY 1"""
    kept = "incident_id, alerts, certified, sources, targets, ports, first_seen, last_seen"
    assert sql(store, f"SELECT {kept} FROM incidents ORDER BY 1") == sql(store, recounted)
    no_evidence = "reason IN ('overturned', 'abstained') AND incident_id IS NOT NULL"
    assert not rows(f"uncertified_alerts WHERE {no_evidence}")


def collected(count, kind="probe", *, ago=0, **fields):
    """Flows as a daemon stores them, `ago` seconds before now."""
    return flows(count, kind, collected_at=int(time.time() - ago), **fields)
