"""What routes ask for: the store and the analyst."""

from typing import Annotated

from fastapi import Depends, Request

from sensor.console.logins import Session
from storage.store import Store


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _session(request: Request) -> Session:
    session: Session = request.state.session
    return session


OpenStore = Annotated[Store, Depends(_store)]
LoggedIn = Annotated[Session, Depends(_session)]
