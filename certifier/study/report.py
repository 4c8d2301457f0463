"""A study as one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2

from certifier.study.plots import trial_plots
from certifier.study.tables import UNREACHABLE, closing_tables, trial_tables, trial_title


def render(results: Mapping[str, Any]) -> str:
    """The report. Names come from a user's recipe, and are escaped."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("certifier.study", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return pages.get_template("report.html").render(
        results=results,
        title_of=trial_title,
        tables_of=trial_tables,
        plots_of=trial_plots,
        closing=closing_tables(results),
        unreachable=UNREACHABLE,
    )
