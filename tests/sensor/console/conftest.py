import re
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from sensor.console.server import Server
from sensor.settings import Settings
from storage import analysts
from storage.store import Store
from tests.sensor.factories import add, certify, flows


class Console:
    """A real server on a free loopback port, with an analyst called ana."""

    def __init__(self, store, url):
        self.store, self.url = store, url
        with store.write() as db:
            self.token = analysts.issue_token(db, "ana")

    def stranger(self, **options):
        return httpx.Client(base_url=self.url, trust_env=False, timeout=120, **{"verify": False} | options)

    def script(self):
        return self.stranger(headers={"Authorization": f"Bearer {self.token}"})

    def browser(self):
        """A client with a login's cookie. Its `submit` posts as one of the console's forms would."""
        client = self.stranger(follow_redirects=True)
        page = client.post("/login", data={"token": self.token})
        client.csrf = re.search(r'name="csrf" value="(.*?)"', page.text)[1]
        client.submit = lambda path, **form: client.post(
            path, data={"csrf": client.csrf, "back": "/", **form}
        )
        return client


@contextmanager
def serving(store, **settings):
    server = Server(store, Settings(console_port=0, **settings))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Console(store, server.url)
    finally:
        server.stop()
        thread.join()


def fill(store):
    """Incidents 1 to 4: a certified scan, critical logins, a weak scan from inside, and a pending flood."""
    add(store, flows(10, "probe", src_ip="198.51.100.7", dst_port=lambda i: i + 1))
    add(store, flows(12, "login", at=60, src_ip="fd00::9", dst_ip="fd00::1", dst_port=22, outcome="answered"))
    add(store, flows(10, "weak", at=120, src_ip="10.0.0.30"))
    add(store, flows(3, lambda i: ("torn", "overturned", "normal")[i], at=9000, src_ip="10.0.0.20"))
    certify(store)
    add(store, flows(60, "dos", at=20_000, src_ip=lambda i: f"203.0.113.{i}"))
    return store


@pytest.fixture
def console(store):
    """On both databases."""
    with serving(fill(store)) as running:
        yield running


@pytest.fixture
def start(sqlite_db):
    """Starts a console over an empty SQLite store."""
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(sqlite_db, create=True))
        yield lambda **settings: stack.enter_context(serving(store, **settings))
