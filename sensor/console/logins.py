"""Who is logged in, and who has failed too often. Both are forgotten when the console stops."""

import logging
import secrets
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi import HTTPException

from sensor.text import printable
from storage import analysts
from storage.store import Store

SESSION_SECONDS = 12 * 3600
MOST_FAILURES, FAILURE_SECONDS = 10, 300

_log = logging.getLogger(__name__)


@dataclass
class Session:
    """An analyst in one browser. It lasts only while the token that opened it stands."""

    analyst: str
    token_sha256: str = field(repr=False)
    csrf: str = field(default_factory=partial(secrets.token_urlsafe, 32), repr=False)
    opened_at: float = field(default_factory=time.time)
    notice: dict[str, Any] | None = None  # For the next page.

    @property
    def has_expired(self) -> bool:
        return time.time() - self.opened_at > SESSION_SECONDS


class Logins:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sessions: dict[str, Session] = {}
        self._failures: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def check(self, token: str, client: str) -> Session | None:
        """Try a token. A client that has failed too often is refused before it is looked at."""
        token_sha256 = analysts.digest(token.strip())
        with self._lock:  # So that tries in parallel cannot pass the limit.
            since = time.monotonic() - FAILURE_SECONDS
            self._failures = {who: times for who, times in self._failures.items() if times[-1] > since}
            recent = [each for each in self._failures.get(client, ()) if each > since]
            if len(recent) >= MOST_FAILURES:
                wait = int(recent[0] - since) + 1
                message = f"too many failed logins: try again in {wait} seconds"
                raise HTTPException(429, message, {"Retry-After": str(wait)})
            if analyst := self._holder(token_sha256):
                return Session(analyst, token_sha256)
            self._failures[client] = [*recent, time.monotonic()]
        _log.warning("failed login from %s", printable(client))
        return None

    def keep(self, session: Session) -> str:
        """Remember a session, and return the cookie that finds it."""
        cookie = secrets.token_urlsafe(32)
        with self._lock:
            self._sessions = {key: each for key, each in self._sessions.items() if not each.has_expired}
            self._sessions[cookie] = session
        return cookie

    def find(self, cookie: str) -> Session | None:
        session = self._sessions.get(cookie)
        return session if session and not session.has_expired and self._holder(session.token_sha256) else None

    def end(self, cookie: str) -> None:
        with self._lock:
            self._sessions.pop(cookie, None)

    def _holder(self, token_sha256: str) -> str | None:
        with self._store.read() as db:
            return analysts.holder(db, token_sha256)
