"""A study's results as tables of text, for the terminal and for the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from certifier.study import published
from certifier.study.experiments import ATTACK, GRID, TRANSFER

Json = Mapping[str, Any]
UNREACHABLE = "unreachable"
OWN_SUBSPACE = "† Radii in the row's own subspace. They do not cover the attacker's features."


class Table(NamedTuple):
    """Shares are in percent."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str]


def trial_title(trial: Json) -> str:
    """The classifier, its backbone if it has one, and the data set."""
    recipe = trial["recipe"]
    backbone = f" ({recipe['base']})" if recipe["classifier"] in ("packed", "text") else ""
    return f"{trial['classifier']}{backbone} on {trial['dataset']}"


def trial_tables(trial: Json) -> Iterator[Table]:
    """The tables of one classifier on one data set."""
    paper = {
        name: [f"The paper: {text}"] for name, text in published.PUBLISHED.get(trial["profile"], {}).items()
    }
    for name, rows in trial["experiments"].items():
        marks = [OWN_SUBSPACE] if any(row["own_subspace"] for row in rows.values()) else []
        yield accuracy_table(GRID[name].title, rows, [GRID[name].question, *marks, *paper.get(name, [])])
        if name == "headline":
            yield _by_class(rows)
    if ATTACK in trial:
        yield _attack(trial[ATTACK], paper.get(ATTACK, []))


def closing_tables(results: Json) -> Iterator[Table]:
    """The tables that belong to no one trial."""
    if rows := {f"{row['classifier']}: {row['from']} → {row['to']}": row for row in results[TRANSFER]}:
        notes = [
            "A text model reads another data set, on the classes that both have.",
            f"The paper: {published.TRANSFER}",
        ]
        yield accuracy_table("Transfer between data sets", rows, notes)
    if "packets" in results:
        yield _packets(results["packets"])


def percent(share: float | None) -> str:
    """A share, without its sign."""
    return "–" if share is None else f"{100 * share:.1f}"


def covered(figures: Json, epsilon: str) -> str:
    """Certified accuracy at a budget, with its 95% interval."""
    if epsilon in figures["unreachable"]:
        return UNREACHABLE
    low, high = figures["intervals"][epsilon]
    return f"{percent(figures['macro_certified_accuracy'][epsilon])} [{100 * low:.0f}, {100 * high:.0f}]"


def accuracy_table(title: str, rows: Json, notes: list[str]) -> Table:
    """One line of figures for each row."""
    first = next(iter(rows.values()))["mean"]
    radii, budgets = first["at_radius"], first["macro_certified_accuracy"]
    headers = ["", "Flows", "Runs", "Accuracy", "Smooth", "Abstains", "Median R"]
    headers += [*(f"CA({radius})" for radius in radii), *(f"ε={epsilon}" for epsilon in budgets)]
    lines = []
    for name, row in rows.items():
        mean = row["mean"]
        lines.append(
            [
                name + " †" * row.get("own_subspace", False),
                f"{mean['flows']:,}",
                str(len(row["runs"])),
                *(percent(mean[figure]) for figure in ("accuracy", "smooth_accuracy", "abstention")),
                percent(None) if mean["median_radius"] is None else f"{mean['median_radius']:.3f}",
                *(
                    UNREACHABLE if r in mean["unreachable_radii"] else percent(mean["at_radius"][r])
                    for r in radii
                ),
                *(covered(mean, epsilon) for epsilon in budgets),
            ]
        )
    return Table(title, headers, lines, notes)


def _by_class(rows: Json) -> Table:
    classes = next(iter(rows.values()))["mean"]["per_class"]
    headers = ["", *(f"{name} ({shares['0.05']['total']})" for name, shares in classes.items()), "Each seed"]
    lines = [
        [
            name,
            *(percent(row["mean"]["per_class"][label]["0.05"]["share"]) for label in classes),
            ", ".join(percent(run["macro_certified_accuracy"]["0.05"]) for run in row["runs"]),
        ]
        for name, row in rows.items()
    ]
    return Table("Headline by class", headers, lines, ["Certified accuracy at ε=0.05. In brackets: flows."])


def _attack(rows: list[Json], paper: list[str]) -> Table:
    shares = {
        "surrogate": "Surrogate",
        "base": "Base model",
        "smoothed": "Smoothed",
        "certified": "Certified at ε",
    }
    lines = [
        [f"{row['epsilon']:g}", *(f"{row[name]['count']} of {row[name]['total']}" for name in shares)]
        for row in rows
    ]
    about = "Right verdicts that turn wrong under edits found by coordinate search on an XGBoost surrogate."
    return Table("Transfer attack", ["ε", *shares.values()], lines, [about, *paper])


def _packets(models: Json) -> Table:
    shares = {
        "inside": "Inside the certificate",
        "inside_changed": "of those, changed",
        "beyond": "Past its radius",
        "beyond_evaded": "of those, Normal",
        "outside": "Outside its assumptions",
        "outside_evaded": "of those, Normal",
    }
    lines = [
        [name, f"{figures['inside']['total']:,}", *(f"{figures[share]['count']:,}" for share in shares)]
        for name, figures in models.items()
    ]
    about = (
        "A trial is one certified alert under one edit of `flowcert attack`. An edit that moves a feature "
        "which the threat model holds fixed is outside the certificate, however small it is."
    )
    return Table("Edits to real packets", ["Threat model", "Trials", *shares.values()], lines, [about])
