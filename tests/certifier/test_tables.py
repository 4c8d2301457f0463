import gzip
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from certifier.data import table_files
from certifier.data.identities import Identities
from certifier.data.tables import is_flow_table, open_tables
from certifier.errors import CertifierError
from extractors.profiles import PROFILES
from tests.certifier.flow_tables import cic_table, iot_table, read, written

COMPARED = [*PROFILES["cic2018"].names, "label", "truth"]


def lines(**options):
    return cic_table().write_csv(**options).splitlines()


def grouped(mark):
    table = cic_table()
    numbers = [f"{value:,}".translate(str.maketrans(".,", mark)) for value in table["Flow IAT Mean"]]
    whole = [f"{value:,}".replace(",", mark[1]) for value in table["Flow Duration"]]
    table = table.with_columns(pl.Series("Flow IAT Mean", numbers), pl.Series("Flow Duration", whole))
    return table.write_csv(separator=";" if mark[0] == "," else ",", decimal_comma=mark[0] == ",")


SAVED_AGAIN = {
    "semicolons and decimal commas": lambda: "\n".join(lines(separator=";", decimal_comma=True)),
    "quoted decimal commas": lambda: "\n".join(lines(decimal_comma=True)),
    "grouped by commas": lambda: grouped(".,"),
    "grouped by points": lambda: grouped(",."),
    "tabs": lambda: "\n".join(lines(separator="\t")),
    "windows": lambda: "\ufeff" + "\r\n".join(lines()),
    "title and empty rows": lambda: "\n".join(["Flows, Monday", "", *lines()[:9], ",,,", "", *lines()[9:]]),
    "header again": lambda: "\n".join([*lines()[:9], lines()[0], *lines()[9:]]),
    "spaces": lambda: "\n".join(line.replace(",", ", ") for line in lines()),
    "upper case": lambda: "\n".join(lines()).upper(),
    "trailing separators": lambda: "\n".join(line + "," for line in lines()),
    "row counter, other order": lambda: (
        cic_table().select(reversed(cic_table().columns)).with_row_index("").write_csv()
    ),
    "rates cut short": lambda: (
        cic_table().with_columns(pl.col("Flow Byts/s", "Flow Pkts/s").floor()).write_csv()
    ),
    "names of 2017": lambda: (
        "\n".join(lines())
        .replace("TotLen Fwd Pkts", " Total Length of Fwd Packets")
        .replace("Init Bwd Win Byts", " Init_Win_bytes_backward")
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(written(cic_table(), tmp_path_factory.mktemp("clean") / "flows.csv")).select(COMPARED)


def test_values_and_classes_are_read(clean):
    assert_frame_equal(clean.drop("label", "truth"), cic_table().drop("Label").cast(pl.Float64))
    assert clean["truth"].head(3).to_list() == ["Normal", "DoS", "CredentialAccess"]


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_table_saved_another_way_reads_the_same(way, clean, tmp_path):
    (tmp_path / "flows.csv").write_bytes(SAVED_AGAIN[way]().encode())
    assert_frame_equal(read(tmp_path / "flows.csv").select(COMPARED), clean)


def test_archives_and_parquet_read_the_same_in_small_batches(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "_CHARACTERS_AT_ONCE", 5000)
    monkeypatch.setattr(table_files, "_ROWS_AT_ONCE", 40)
    (tmp_path / "flows.csv.gz").write_bytes(gzip.compress(cic_table().write_csv().encode()))
    cic_table().write_parquet(tmp_path / "flows.parquet")
    with zipfile.ZipFile(tmp_path / "flows.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/one.csv", cic_table().head(30).write_csv())
        archive.writestr("__MACOSX/a/._one.csv", b"\0\5")
        archive.writestr("a/two.csv", cic_table().slice(30).write_csv())
    for path in tmp_path.iterdir():
        assert is_flow_table(path)
        assert_frame_equal(read(path).select(COMPARED), clean)


def changed(row, **cells):
    table = cic_table().cast(pl.String)
    for name, value in cells.items():
        table[row, name] = value
    return table.write_csv()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda: changed(3, Label="Teardrop"), "line 5: unknown label 'Teardrop'"),
        (lambda: changed(3, Label=None), "line 5: unknown label ''"),
        (
            lambda: "Title\n\n" + changed(3, Protocol="six").replace("Label\n", "Label\n\n"),
            "line 8, column Protocol: 'six'",
        ),
        (lambda: cic_table().drop("Idle Max").write_csv(), "lacks columns of the cic2018 profile: Idle Max"),
        (lambda: cic_table().drop("Label").write_csv(), "no column Label"),
        (lambda: cic_table().with_columns(idle_max=1).write_csv(), "Idle Max twice"),
        (lambda: cic_table().write_csv() + lines()[1] + ",7\n", "line 92: it has more cells"),
        (lambda: "file,label\na.pcap,Normal\n", "not a flow table"),
        (lambda: "", "not a flow table"),
        (lambda: iot_table().write_csv().replace("http", "gopher"), "line 2: unknown service 'gopher'"),
        (
            lambda: iot_table().with_columns(flow_duration=pl.lit("1.234")).write_csv(separator=";"),
            "'1.234' may be",
        ),
    ],
)
def test_a_fault_is_named(text, cause, tmp_path):
    (tmp_path / "flows.csv").write_text(text())
    with pytest.raises(CertifierError, match=cause):
        read(tmp_path / "flows.csv")


@pytest.mark.parametrize("name", ["flows.zip", "flows.parquet", "flows.csv.gz"])
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"not what its name says")
    with pytest.raises(CertifierError, match=f"cannot read .*{name}"):
        read(tmp_path / name)


def test_only_a_rate_may_be_undefined(tmp_path):
    instant = changed(0, **{"Flow Duration": "0", "Flow Byts/s": "NaN", "Flow Pkts/s": "Infinity"})
    (tmp_path / "flows.csv").write_text(instant + lines()[1].replace(",6,", ",Infinity,", 1))
    (table,) = open_tables([tmp_path], labelled=True)
    assert len(pl.concat(table)) == 90
    assert "left out 1 rows with an empty or infinite value, the first on line 92" in table.notes()[0]


@pytest.mark.parametrize(
    "fixed", ["SYN Flag Cnt", "ACK Flag Cnt", "Subflow Fwd Pkts", "Fwd Byts/b Avg", "Pkt Len Mean"]
)
def test_each_fixed_quirk_fails_the_2018_fingerprint(fixed, tmp_path):
    table = cic_table().with_columns(pl.col(fixed) + (1 if fixed == "SYN Flag Cnt" else 2))
    (opened,) = open_tables([written(table, tmp_path / "flows.csv")], labelled=True)
    list(opened)
    assert opened.profile == "cic-other"
    assert "not from the 2018 CICFlowMeter" in opened.notes()[0]


def with_identities(folder, **columns):
    table = cic_table(2).with_columns(pl.Series(name, values) for name, values in columns.items())
    (opened,) = open_tables([written(table, folder / "flows.csv")], labelled=False)
    return Identities(opened).add_to(pl.concat(opened))


@pytest.mark.parametrize(
    "times",
    [
        ("02/03/2018 13:05:00", "14/02/2018 01:00:00"),
        ("2.3.2018 13:05", "14.2.2018 1:00"),
        ("3/2/2018 1:05:00 PM", "2/14/2018 1:00:00 AM"),
        ("2018-03-02T14:05:00+01:00", "2018-02-14T01:00:00.000000Z"),
    ],
)
def test_times_in_any_spelling(times, tmp_path):
    flows = with_identities(tmp_path, Timestamp=times)
    assert flows["first_seen"].dt.strftime("%F %R").to_list() == ["2018-03-02 13:05", "2018-02-14 01:00"]
    assert (flows["last_seen"] - flows["first_seen"]).dt.total_microseconds().equals(flows["Flow Duration"])


def test_addresses_are_checked(tmp_path):
    flows = with_identities(tmp_path, src_ip=["10.0.0.1", "2001:DB8:0::1"])
    assert flows.select("src_ip", "dst_ip", "protocol").rows() == [
        ("10.0.0.1", None, 6),
        ("2001:db8::1", None, 6),
    ]
    for column, cause in [
        ("src_ip", "an address"),
        ("src_port", "a src_port"),
        ("Timestamp", "a date and time"),
    ]:
        with pytest.raises(CertifierError, match=f"line 2: '=1' is not {cause}"):
            with_identities(tmp_path, **{column: ["=1", "=1"]})


@pytest.mark.parametrize(
    ("folder", "profile", "rows", "classes"),
    [
        ("cic-ids2017", "cic2018", 6311, 5),
        ("cse-cic-ids2018/mendeley-79col", "cic2018", 8877, 3),
        ("cse-cic-ids2018/original-80col", "cic2018", 5594, 2),
        ("cse-cic-ids2018/snakecase-80col", "cic2018", 180, 4),
        ("cse-cic-ids2018-improved", "cic-other", 500, 5),
        ("hikari2021", "hikari2021", 24, 1),
        ("rt-iot2022", "rtiot2022", 123_117, 5),
    ],
)
def test_published_tables(corpus, folder, profile, rows, classes):
    tables = open_tables([corpus / "flows" / folder], labelled=True)
    flows = pl.concat(Identities(table).add_to(flows) for table in tables for flows in table)
    assert ({table.profile for table in tables}, len(flows), flows["truth"].n_unique()) == (
        {profile},
        rows,
        classes,
    )
