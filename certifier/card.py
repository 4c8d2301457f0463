"""The card in a model folder: what the model is, and what it learned from."""

from pathlib import Path

from certifier.folder import CARD_FILE, ModelSpec, Source

SOURCE_HEADERS = ("Source", "Licences", "Flows")


def write_card(folder: Path, spec: ModelSpec) -> None:
    """Write the card as Markdown."""
    lines = [f"# flowcert model {spec.id}", "", *(f"- {name}: {fact}" for name, fact in facts(spec).items())]
    rows = [SOURCE_HEADERS, ["---"] * len(SOURCE_HEADERS), *map(source_cells, spec.sources)]
    lines += ["", *("| " + " | ".join(map(_as_text, cells)) + " |" for cells in rows)]
    (folder / CARD_FILE).write_text("\n".join(lines) + "\n", encoding="utf-8")


def facts(spec: ModelSpec) -> dict[str, str]:
    """A model in a few lines."""
    threat = spec.threat
    target = f"{threat.target:.3f}"
    if threat.name == "wire":
        target += f", a factor of {threat.factor(threat.target):.3g} on all smoothed features at once"
    return {
        "Classifier": spec.classifier + (f" on {spec.base.name}" if spec.base else ""),
        "Profile": spec.profile,
        "Classes": ", ".join(spec.classes),
        "Threat model": f"{threat.name}, σ = {threat.sigma:g}",
        "Target radius": target,
        "Smoothed": ", ".join(axis.name for axis in threat.axes if axis.noise),
        "Fixed": ", ".join(axis.name for axis in threat.axes if not axis.noise),
        "Recipe": ", ".join(f"{name} {value}" for name, value in spec.recipe.items()),
    }


def source_cells(source: Source) -> tuple[str, str, str]:
    """A source as a row under `SOURCE_HEADERS`."""
    flows = ", ".join(f"{count:,} {label}" for label, count in source.flows.items())
    return source.publisher, "; ".join(source.licences) or "none stated", flows


def _as_text(cell: str) -> str:
    """Names come from a user's manifest, and must not become markup."""
    return "".join("\\" + char if char in "\\`*_[]<>|&" else char for char in " ".join(cell.split()))
