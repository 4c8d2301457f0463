"""Small flow tables in the shape of the published ones."""

import numpy as np
import polars as pl

from certifier.data.splits import draw_sample
from certifier.data.tables import open_tables
from extractors.profiles import PROFILES

CIC_LABELS = ("Benign", "DoS attacks-Hulk", "SSH-Bruteforce")


def cic_table(rows=90, seed=0):
    """Rows that keep the 2018 quirks. The class shows in a DC feature and in one that is not."""
    random, kind = np.random.default_rng(seed), np.arange(rows) % 3
    sent, packets = random.integers(0, 5000, rows), random.integers(2, 9, rows)
    duration = random.integers(1000, 10**7, rows)
    columns = dict.fromkeys(PROFILES["cic2018"].names, 0) | {
        "Dst Port": random.integers(1, 65535, rows),
        "Protocol": 6,
        "Flow Duration": duration,
        "Tot Fwd Pkts": packets,
        "Subflow Fwd Pkts": packets,
        "TotLen Fwd Pkts": sent,
        "Flow Byts/s": sent / (duration / 1e6),
        "Flow Pkts/s": packets / (duration / 1e6),
        "Flow IAT Mean": np.round(duration / 7, 5),
        "ACK Flag Cnt": random.integers(0, 2, rows),
        "Init Fwd Win Byts": 1000 + 20_000 * kind + random.integers(0, 50, rows),
        "Init Bwd Win Byts": 100 + 300 * kind,
    }
    labels = pl.DataFrame({"Label": np.array(CIC_LABELS)[kind]})
    return labels.with_columns(**columns).select(*columns, "Label")


def iot_table(rows=60, seed=0):
    random, kind = np.random.default_rng(seed), np.arange(rows) % 3
    columns = dict.fromkeys(PROFILES["rtiot2022"].names, 0) | {
        "id.orig_p": random.integers(1024, 65535, rows),
        "id.resp_p": 80,
        "proto": np.array(["tcp", "udp", "tcp"])[kind],
        "service": np.array(["http", "-", "-"])[kind],
        "flow_duration": random.random(rows).round(6),
        "fwd_pkts_tot": random.integers(1, 9, rows),
        "bwd_pkts_tot": 5 * kind,
    }
    labels = pl.DataFrame({"Attack_type": np.array(["Thing_Speak", "NMAP_UDP_SCAN", "DOS_SYN_Hping"])[kind]})
    return labels.with_columns(**columns).select(*columns, "Attack_type").with_row_index("")


def written(table, path, **options):
    table.write_csv(path, **options)
    return path


def read(path, labelled=True):
    return pl.concat(flows for table in open_tables([path], labelled) for flows in table)


def sample_of(table, folder, **options):
    return draw_sample(open_tables([written(table, folder / "flows.csv")], labelled=True), **options)
