"""The console as an ASGI application."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response, Security
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from sensor.console import api, detail_pages, downloads, forms, list_pages, problems
from sensor.console.guard import Guard, check_csrf
from sensor.console.logins import Logins
from sensor.console.rendering import render
from storage.store import Store

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class Problem(BaseModel):
    detail: str


def create_app(store: Store, names: Collection[str] = LOOPBACK_NAMES, https_only: bool = False) -> FastAPI:
    """`names` are the host names that it answers to."""
    app = FastAPI(
        title="flowcert",
        version=version("flowcert"),
        openapi_url=None,  # FastAPI's own pages would load their scripts from outside.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store, app.state.logins = store, Logins(store)
    app.add_middleware(Guard, logins=app.state.logins, names=names, https_only=https_only)
    for kind in problems.EXPECTED:
        app.add_exception_handler(kind, problems.answer)

    guarded = [Depends(check_csrf)]
    app.include_router(forms.public, include_in_schema=False)
    for pages in (list_pages, detail_pages, forms):
        app.include_router(pages.router, dependencies=guarded, include_in_schema=False)
    token = Security(HTTPBearer(auto_error=False))  # For the description. The guard has checked it.
    refusal = {"model": Problem, "description": "Refused, with the cause"}
    for part in (api, downloads):
        app.include_router(
            part.router, prefix="/api", dependencies=[*guarded, token], responses={"4XX": refusal}
        )
    app.add_api_route("/api", _api_page, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


def _api_page(request: Request) -> Response:
    return render(request, "api.html", spec=request.app.openapi(), origin=str(request.base_url))
