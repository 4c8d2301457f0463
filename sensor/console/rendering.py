"""Fills the templates. Every value is escaped, and has its control characters spelled out."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sensor import muting, triage, wording
from sensor.console import pictures
from sensor.text import counted, printable

_LOCAL = re.compile(r"/(?![/\\])[!-~]*")


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    session, notice = request.state.session, None
    if session and "x-refresh" not in request.headers:
        notice, session.notice = session.notice, None
    common = {"session": session, "notice": notice, "here": here(request), "link": partial(link, request)}
    page = _TEMPLATES.get_template(template).render(common, path=request.scope["path"], **context)
    return HTMLResponse(page, status)


def here(request: Request) -> str:
    return link(request, page=request.query_params.get("page"))


def link(request: Request, path: str | None = None, /, **changes: object) -> str:
    """This address on its first page, with some parameters changed or, by None, dropped."""
    kept = (pair for pair in request.query_params.multi_items() if pair[0] not in (*changes, "page"))
    return url(path or request.scope["path"], [*kept, *changes.items()])


def url(path: str, parameters: Iterable[tuple[str, object]] = (), /, **more: object) -> str:
    given = [(name, value) for name, value in (*parameters, *more.items()) if value not in (None, "")]
    return f"{quote(path)}?{urlencode(given, safe=':/,')}".removesuffix("?")


def redirect(address: str) -> RedirectResponse:
    """Go to an address that a form has named, but never to another site."""
    return RedirectResponse(address if _LOCAL.fullmatch(address) else "/", 303)


def _sentence(text: str) -> str:
    """An error's line as a sentence. An address or a path at its start keeps its case."""
    first = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]
    return f"{first}{text[1:].removesuffix('.')}."


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


_TEMPLATES = Environment(
    loader=PackageLoader("sensor.console"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    url=url, counted=counted, wording=wording, pictures=pictures, triage=triage, muting=muting
)
_TEMPLATES.filters.update(
    number=pictures.number,
    time=lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    sentence=_sentence,
    seen_by_others=lambda row: " · ".join(
        filter(None, map(row.get, ("signature", "application", "server_name")))
    ),
)
