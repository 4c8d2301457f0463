"""Flow tables as they are published, read into a profile's features."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from certifier.data import cic
from certifier.data.labels import class_of
from certifier.data.layouts import CIC_2018, CIC_OTHER, known_columns, layout_of
from certifier.data.numbers import NumberReader
from certifier.data.sheets import plain
from certifier.data.table_files import LINE, Sheet, has_table_suffix, sheets_in
from certifier.errors import CertifierError
from certifier.folder import CLASSES, ModelSpec

WRITTEN = "written_"  # before the name of an address, port, protocol or time, as the table spells it
_MISSING_NAMED = 8


class FlowTable:
    """Iterates batches of features, with each row's `line`, and with `label` and `truth` if `labelled`.

    Row counters and all other columns are never read. `profile` is final only once every row has been.
    """

    def __init__(self, sheet: Sheet, labelled: bool, profile: str | None, model: ModelSpec | None) -> None:
        self.name = sheet.name
        self.title = Path(sheet.name).name
        self._sheet = sheet
        self._labelled = labelled
        self._model = model
        if (layout := layout_of(sheet.header.names, model.profile if model else profile)) is None:
            raise CertifierError(f"{self.name} is not a flow table: its columns fit no profile")
        if missing := layout.missing:
            more = f" and {len(missing) - _MISSING_NAMED} more" * (len(missing) > _MISSING_NAMED)
            named = ", ".join(missing[:_MISSING_NAMED]) + more
            raise CertifierError(f"{self.name} lacks columns of the {layout.profile.name} profile: {named}")
        if labelled and layout.label is None:
            raise CertifierError(f"{self.name} has no column Label, Attack_type or traffic_category")
        self._layout = layout
        self._features = [feature for feature in layout.profile.features if feature.name in layout.features]
        self._departures: dict[str, None] = {}
        self._gaps: list[int] = []

    @property
    def profile(self) -> str:
        """The profile that computes what this table holds."""
        return CIC_OTHER if self._departures else self._layout.profile.name

    def notes(self) -> list[str]:
        """Plain sentences on what was found in the rows read so far."""
        notes = []
        if self._gaps:
            notes.append(
                f"{self.name}: left out {len(self._gaps):,} rows with an empty or infinite value, "
                f"the first on line {self._gaps[0]}."
            )
        if self._departures:
            notes.append(
                f"{self.name} is not from the 2018 CICFlowMeter, where {'; '.join(self._departures)}."
            )
        return notes

    def __iter__(self) -> Iterator[pl.DataFrame]:
        header, places = self._sheet.header, self._layout.features
        numbers = NumberReader(self.name, header.names, header.separator)
        numeric = [str(place) for one in self._features if not one.categories for place in places[one.name]]
        self._gaps = []
        for cells in self._sheet.batches():
            flows = self._complete(self._named(numbers.read(self._rows(cells, numeric), numeric)))
            if self._layout.profile.name == CIC_2018:
                self._departures |= dict.fromkeys(cic.departures_from_2018(flows))
                flows = cic.with_exact_rates(flows)
            if len(flows):
                if self._model:
                    self._check_fits(self._model, flows)
                yield self._with_truth(flows) if self._labelled else flows

    def _check_fits(self, model: ModelSpec, flows: pl.DataFrame) -> None:
        if self.profile != model.profile:
            broken = (
                f" (it breaks the 2018 rule that {next(iter(self._departures))})" if self._departures else ""
            )
            raise CertifierError(
                f"{self.name} holds {self.profile} flows{broken}, and "
                f"model {model.id} reads {model.profile} ones"
            )
        if missing := [name for name in model.threat.inputs if name not in flows.columns]:
            raise CertifierError(f"{self.name} lacks columns that the model reads: {', '.join(missing)}")

    def _rows(self, cells: pl.DataFrame, numeric: list[str]) -> pl.DataFrame:
        """Without empty rows, and without the header where it comes again."""
        first = pl.col(numeric[0]).cast(pl.String).fill_null("")
        doubtful = cells.filter(~first.str.contains(r"\d"))
        title = plain(self._sheet.header.names[int(numeric[0])])
        is_header = first.str.to_lowercase().str.replace_all("[^a-z0-9]", "") == title
        is_empty = pl.all_horizontal(pl.exclude(LINE).cast(pl.String).fill_null("").str.strip_chars() == "")
        return cells.join(doubtful.filter(is_header | is_empty), on=LINE, how="anti", maintain_order="left")

    def _named(self, cells: pl.DataFrame) -> pl.DataFrame:
        layout, columns = self._layout, {}
        for feature in self._features:
            first, *again = (str(place) for place in layout.features[feature.name])
            if not all(cells[first].equals(cells[place]) for place in again):
                raise CertifierError(f"{self.name} has the column {feature.name} twice, with other values")
            columns[feature.name] = _text(first).str.to_lowercase() if feature.categories else pl.col(first)
        columns |= {WRITTEN + name: _text(str(place)) for name, place in layout.identity.items()}
        if self._labelled:
            columns["label"] = _text(str(layout.label)).fill_null("")
        return cells.select(LINE, **columns)

    def _complete(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Only a rate may be undefined, as it is for a flow that took no time."""
        known = [
            pl.col(feature.name) != "" if feature.categories else pl.col(feature.name).is_finite()
            for feature in self._features
            if not feature.unit.endswith("/s")
        ]
        whole = flows.select(pl.all_horizontal(known).fill_null(False)).to_series()
        self._gaps += flows[LINE].filter(~whole).to_list()
        flows = flows.filter(whole)
        for feature in (feature for feature in self._features if feature.categories):
            odd = flows.filter(~pl.col(feature.name).is_in(feature.categories))
            for line, value in odd.select(LINE, feature.name).head(1).rows():
                raise CertifierError(
                    f"{self.name}, line {line}: unknown {feature.name} {value[:60]!r}: "
                    f"this profile has {', '.join(feature.categories)}"
                )
        return flows

    def _with_truth(self, flows: pl.DataFrame) -> pl.DataFrame:
        classes = {label: class_of(label) for label in flows["label"].unique(maintain_order=True)}
        for label in (label for label, name in classes.items() if name is None):
            line = flows.filter(pl.col("label") == label)[LINE][0]
            raise CertifierError(
                f"{self.name}, line {line}: unknown label {label[:60]!r}: "
                f"rename it to one of {', '.join(CLASSES)}"
            )
        label = pl.col("label")
        return flows.with_columns(
            truth=label.replace_strict(classes),
            label=label.replace_strict({name: plain(name) for name in classes}),
        )


def find_tables(paths: Iterable[Path]) -> list[Path]:
    """The files that are named, and the tables in the folders that are."""
    files = []
    for path in paths:
        inside = [file for file in sorted(path.rglob("[!.]*")) if file.is_file() and has_table_suffix(file)]
        if path.is_dir() and not inside:
            raise CertifierError(f"{path} holds no flow table")
        files += inside or [path]
    return list({file.resolve(): file for file in files}.values())


def open_tables(
    paths: Iterable[Path], labelled: bool, profile: str | None = None, model: ModelSpec | None = None
) -> list[FlowTable]:
    """The tables in these files and folders, with their headers checked.

    `profile` decides between profiles that both fit. A table that `model` cannot read is refused.
    """
    sheets = [sheet for file in find_tables(paths) for sheet in sheets_in(file, known_columns())]
    return [FlowTable(sheet, labelled, profile, model) for sheet in sheets]


def is_flow_table(path: Path) -> bool:
    """Whether a file, or a file in a folder, has the header of a flow table and not, say, a manifest's."""
    if path.is_dir():
        return any(is_flow_table(file) for file in path.rglob("[!.]*") if file.is_file())
    try:
        sheets = sheets_in(path, known_columns()) if has_table_suffix(path) else []
    except CertifierError:
        return False
    return any(layout_of(sheet.header.names) for sheet in sheets)


def _text(place: str) -> pl.Expr:
    return pl.col(place).cast(pl.String).str.strip_chars()
