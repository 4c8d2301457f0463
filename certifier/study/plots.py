"""A trial's plots, as SVG."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certifier.study.experiments import SIGMAS

Json = Mapping[str, Any]
_COMPARED = ("clean", "isotropic", "iso-trained", "subspace", "anisotropic")
_MARKERS = dict(zip(SIGMAS, "os^", strict=True))


def trial_plots(trial: Json) -> Iterator[tuple[str, bytes]]:
    """Each plot that the trial's experiments allow, with its title."""
    experiments = trial["experiments"]
    rows = {name: row for key in _COMPARED for name, row in experiments.get(key, {}).items()}
    rows = {name + " †" * row["own_subspace"]: row for name, row in rows.items()}
    control = experiments.get("no-dc", {}).get("No DC feature")
    if rows:
        yield _drawn("Certified accuracy against radius", _curves, rows, control)
        yield _drawn("Abstention", _abstention, rows)
    if "sigma" in experiments:
        yield _drawn("The σ trade-off", _trade_off, experiments["sigma"])


def _drawn(title: str, draw: Any, *data: Any) -> tuple[str, bytes]:
    figure, svg = Figure(figsize=(6.6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes, *data)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return title, svg.getvalue()


def _curves(axes: Axes, rows: Json, control: Json | None) -> None:
    for name, row in rows.items():
        radii, shares = zip(*row["curve"], strict=True)
        axes.plot(radii, [100 * share for share in shares], label=name)
    if control:
        axes.axhline(100 * control["mean"]["accuracy"], color="black", linestyle=":", label="No DC feature")
    needed = next(iter(rows.values()))["mean"]["radius_needed"]["0.05"]
    axes.axvline(needed, color="grey", linewidth=0.6, label="ε=0.05")
    axes.set(xlabel="L2 radius", ylabel="Certified accuracy, %", ylim=(0, 102))
    _legend(axes)


def _abstention(axes: Axes, rows: Json) -> None:
    bars = axes.barh(list(rows), [100 * row["mean"]["abstention"] for row in rows.values()])
    axes.bar_label(bars, fmt="%.1f", padding=2)
    axes.invert_yaxis()
    axes.set(xlabel="Flows that abstain, %")


def _trade_off(axes: Axes, rows: Json) -> None:
    lines: dict[str, list[Json]] = {}
    for name, row in rows.items():
        lines.setdefault(name.partition(",")[0], []).append(row)
    for name, line in lines.items():
        points = [(row["mean"]["median_radius"] or 0, 100 * row["mean"]["at_radius"]["0.05"]) for row in line]
        (drawn,) = axes.plot(*zip(*points, strict=True), label=name)
        for point, row in zip(points, line, strict=True):
            axes.plot(*point, marker=_MARKERS[row["sigma"]], color=drawn.get_color())
    for sigma, marker in _MARKERS.items():
        axes.plot([], marker=marker, color="grey", linestyle="", label=f"σ={sigma:g}")
    axes.set(xlabel="Median radius", ylabel="CA(0.05), %", ylim=(0, 102))
    _legend(axes)


def _legend(axes: Axes) -> None:
    axes.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
