"""Turns an error into a page, or under /api into JSON, unless a browser has followed a link there."""

import logging
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from extractors.errors import ExtractionError
from sensor.console.rendering import here, render
from sensor.errors import NotFoundError, SensorError
from sensor.text import printable
from storage.errors import StoreError

EXPECTED = (HTTPException, RequestValidationError, SensorError, StoreError, ExtractionError, OSError)

_log = logging.getLogger(__name__)


def answer(request: Request, error: Exception) -> Response:
    status, message = _explain(request, error)
    headers = getattr(error, "headers", None)
    if request.scope["path"].startswith("/api/") and "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": printable(message)}, status, headers)
    if status == 401:
        wanted = here(request) if request.method == "GET" else "/"
        return RedirectResponse("/login" if wanted == "/" else f"/login?{urlencode({'next': wanted})}", 303)
    page = render(request, "problem.html", status=status, message=message, code=status)
    page.headers.update(headers or {})
    return page


def _explain(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        names = [part for part in first["loc"] if isinstance(part, str)]
        return 400, f"{'.'.join(names[1:] or names)}: {first['msg']}"
    if isinstance(error, SensorError):
        return 404 if isinstance(error, NotFoundError) else 400, str(error)
    _log.error("%s", printable(str(error)))
    # A store's error names its path or its host.
    return 503, str(error) if request.state.session else "the store cannot be used just now"
