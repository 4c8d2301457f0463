"""`flowcert extract` and `flowcert features`."""

import gc
import math
import os
from pathlib import Path
from typing import Annotated

import typer

from sensor.cli.interrupts import drained_on_interrupt
from sensor.cli.options import FormatOption
from sensor.cli.output import Format, print_rows, remark
from sensor.settings import load_settings

app = typer.Typer()

ProfileOption = Annotated[
    str, typer.Option("--profile", metavar="P", help="sensor, cic2018, hikari2021 or rtiot2022.")
]
EngineOption = Annotated[str, typer.Option("--engine", metavar="E", help="native, nfstream or scapy.")]


@app.command()
def extract(
    captures: Annotated[
        list[Path],
        typer.Argument(metavar="CAPTURE...", help="Files, folders, or - for standard input: one stream."),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help=".csv, .parquet or .jsonl; - prints CSV."),
    ],
    profile: ProfileOption = "sensor",
    engine: EngineOption = "native",
    community_seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed of the Community ID.", show_default="0")
    ] = None,
    keep_duplicates: Annotated[
        bool, typer.Option("--keep-duplicates", help="Count a mirror port's second copies too.")
    ] = False,
    max_flows: Annotated[
        int, typer.Option(metavar="N", min=1, max=20_000_000, help="How many flows may be open at once.")
    ] = 200_000,
) -> None:
    """Write a table of the flows in captures, with their features."""
    # Starting is half of most runs: no idle BLAS threads, and no search for garbage among the imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    from extractors.extraction import Extraction
    from extractors.layouts import laid_out
    from extractors.writing import format_of, write_table
    from sensor.cli.progress import progress_bar

    gc.freeze()
    gc.enable()
    settings = load_settings(community_seed=community_seed)
    suffix = format_of(output)
    extraction = Extraction(
        captures,
        profile,
        engine,
        settings.community_seed,
        max_flows=max_flows,
        keep_duplicates=keep_duplicates,
    )
    with (
        drained_on_interrupt(extraction.inputs),
        progress_bar("Reading", extraction.total_bytes, in_bytes=True) as extraction.on_progress,
    ):
        write_table((laid_out(batch, extraction.profile, suffix) for batch in extraction), output)
    for note in extraction.report.notes():
        remark(note)


@app.command()
def features(profile: ProfileOption = "sensor", form: FormatOption = Format.TABLE) -> None:
    """List a profile's features, and how far an attacker controls each.

    DC is directly, IC is indirectly, and UC is not at all.
    """
    from extractors.profiles import find_profile

    rows = [
        {
            "name": feature.name,
            "tag": feature.tag.value,
            "unit": feature.unit,
            "formula": feature.formula,
            "reason": feature.reason,
            "min": feature.bounds[0] if math.isfinite(feature.bounds[0]) else None,
            "max": feature.bounds[1] if math.isfinite(feature.bounds[1]) else None,
            "categories": feature.categories if form is Format.JSON else " ".join(feature.categories),
        }
        for feature in find_profile(profile).features
    ]
    print_rows(rows, list(rows[0])[: 5 if form is Format.TABLE else None], form)
