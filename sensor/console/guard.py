"""What every request passes before it reaches a route. So a new route is closed unless it is named here."""

import re
import secrets
from collections.abc import Collection

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sensor.console.logins import Logins, Session
from sensor.console.problems import answer
from storage.errors import StoreError

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
LARGEST_BODY = 1 << 18
_PUBLIC = re.compile(r"/login|/static/[\w.-]+")
_READING = ("GET", "HEAD")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?")


class Guard:
    """`names` are the host names that the console answers to."""

    def __init__(self, app: ASGIApp, logins: Logins, names: Collection[str], https_only: bool) -> None:
        self._app, self._logins, self._names, self._https_only = app, logins, names, https_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        if scope["type"] != "http":
            return
        request, app = Request(scope), self._app
        request.state.session = None
        try:
            self._check_host(request)
            if request.method not in _READING:
                _check_change(request)
            if not _PUBLIC.fullmatch(scope["path"]):
                request.state.session = await run_in_threadpool(self._identify, request)
        except (HTTPException, StoreError) as error:
            app = answer(request, error)
        await app(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        """Another site's name may have been pointed at this address."""
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or (host[1] or host[2]) not in self._names:
            raise HTTPException(400, "the console does not answer to this host name: --name adds one")
        if self._https_only and request.scope["scheme"] != "https":
            raise HTTPException(403, "use HTTPS, through a declared proxy that sets X-Forwarded-Proto")

    def _identify(self, request: Request) -> Session:
        if token := bearer_token(request):
            session = self._logins.check(token, client_of(request))
        else:
            session = self._logins.find(request.cookies.get(cookie_name(request), ""))
        if session is None:
            raise HTTPException(401, "log in, or send a valid token", {"WWW-Authenticate": "Bearer"})
        return session


async def check_csrf(request: Request) -> None:
    """A browser sends its cookie unasked, so a change must also bring the secret from one of our forms."""
    if request.method not in _READING and not bearer_token(request):
        given = str((await request.form()).get("csrf", "")).encode(errors="replace")
        if not secrets.compare_digest(given, request.state.session.csrf.encode()):
            raise HTTPException(403, "this form is out of date: go back, reload the page and try again")


def bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def cookie_name(request: Request) -> str:
    """Browsers share a host's cookies among its ports, and two consoles must not log each other out."""
    prefix = "__Host-" if request.scope["scheme"] == "https" else ""
    return f"{prefix}flowcert-{request.scope['server'][1]}"


def client_of(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def _check_change(request: Request) -> None:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_foreign = site not in ("same-origin", "none")
    else:
        is_foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]
    if is_foreign:
        raise HTTPException(403, "another site cannot make changes here")
    if "transfer-encoding" in headers:
        raise HTTPException(411, "send a Content-Length")
    if int(headers.get("content-length", 0)) > LARGEST_BODY:
        raise HTTPException(413, f"a request can have at most {LARGEST_BODY:,} bytes")
