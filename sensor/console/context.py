"""What routes ask for: the store, the analyst, and an incident or a flow by the id in the path."""

from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection

from sensor import filters
from sensor.console.logins import Session
from sensor.errors import NotFoundError
from storage import breakdown
from storage.queries import Row
from storage.store import Store


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _session(request: Request) -> Session:
    session: Session = request.state.session
    return session


OpenStore = Annotated[Store, Depends(_store)]
LoggedIn = Annotated[Session, Depends(_session)]


def find_incident(db: Connection, text: str) -> Row:
    incident_id = filters.incident_id(text)
    if incident := breakdown.incident(db, incident_id):
        return incident
    if breakdown.is_withdrawn(db, incident_id):
        raise NotFoundError(f"incident {incident_id} was withdrawn: its certificates did not bear it out")
    raise NotFoundError(f"there is no incident {incident_id}")
