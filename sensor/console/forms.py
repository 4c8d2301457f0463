"""What the pages' forms post. Each change ends in a redirect, and in a notice that can undo it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection
from starlette.datastructures import QueryParams

from sensor import filters, muting, triage
from sensor.console.context import LoggedIn, OpenStore
from sensor.console.guard import client_of, cookie_name
from sensor.console.list_pages import given_filters, mutes_page
from sensor.console.logins import Session
from sensor.console.rendering import redirect, render
from sensor.errors import SensorError
from storage.queries import Row
from storage.store import Store

Text = Annotated[str, Form()]
_NEVER = datetime.max.replace(tzinfo=UTC)

public = APIRouter()
router = APIRouter()


@public.get("/login")
def login_page(request: Request, back: Annotated[str, Query(alias="next")] = "/") -> Response:
    return render(request, "login.html", back=back, problem=None)


@public.post("/login")
def log_in(request: Request, token: Text = "", back: Text = "/") -> Response:
    logins = request.app.state.logins
    if (session := logins.check(token, client_of(request))) is None:
        return render(request, "login.html", 401, back=back, problem="that token is not valid")
    response, is_https = redirect(back), request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(request), logins.keep(session), httponly=True, secure=is_https)
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    request.app.state.logins.end(request.cookies.get(cookie_name(request), ""))
    response = redirect("/login")
    response.delete_cookie(cookie_name(request), secure=request.scope["scheme"] == "https")
    return response


@router.post("/triage")
def act(
    store: OpenStore,
    session: LoggedIn,
    verb: Text,
    what: Annotated[Literal["incidents", "alerts"], Form()],
    back: Text,
    ids: Annotated[list[str] | None, Form()] = None,
    everything: Annotated[bool, Form()] = False,
    newest: Annotated[int | None, Form(ge=0, le=filters.LARGEST)] = None,
    latest: Text = "",
    comment: Text = "",
) -> Response:
    """`everything` is all that the list at the address `back` held, on any page, when it was drawn.

    That was up to the incident `newest`, or to the flows that began at `latest`.
    """

    def change(db: Connection) -> Row:
        if everything:
            wanted = filters.read_filter(db, what, given_filters(what, QueryParams(back.partition("?")[2])))
            if (seen := filters.moment(latest)) and seen < (wanted.until or _NEVER):
                wanted = replace(wanted, until=seen + timedelta.resolution)
        else:
            wanted = triage.named(db, what, ids or [])
        return triage.act(db, session.analyst, verb, what, wanted, comment, newest if everything else None)

    return _carry_out(store, session, change, back)


@router.post("/actions/{action_id}/undo")
def undo(store: OpenStore, session: LoggedIn, action_id: int, back: Text) -> Response:
    return _carry_out(store, session, lambda db: triage.undo(db, session.analyst, action_id), back)


@router.post("/mutes")
def mute(
    request: Request,
    store: OpenStore,
    session: LoggedIn,
    label: Annotated[str, Form(alias="class")] = "",
    src: Text = "",
    dst: Text = "",
    port: Text = "",
    reason: Text = "",
    expires: Text = "",
) -> Response:
    draft = {"class": label, "src": src, "dst": dst, "port": port, "reason": reason, "expires": expires}
    try:
        with store.write() as db:
            done = muting.add(db, session.analyst, draft)
    except SensorError as error:
        return mutes_page(request, store, draft, str(error))
    session.notice = {"action": done}
    return redirect("/mutes")


@router.post("/mutes/{rule_id}/remove")
def unmute(store: OpenStore, session: LoggedIn, rule_id: int) -> Response:
    return _carry_out(store, session, lambda db: muting.remove(db, session.analyst, rule_id), "/mutes")


def _carry_out(store: Store, session: Session, change: Callable[[Connection], Row], back: str) -> Response:
    try:
        with store.write() as db:
            done = change(db)
        session.notice = {"action": done}
    except SensorError as error:
        session.notice = {"problem": str(error)}
    return redirect(back)
