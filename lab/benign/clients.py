"""Clients built on Python's protocol libraries. Their servers are up, so a failure spoils the recording."""

import ftplib
import imaplib
import io
import poplib
import smtplib
import ssl
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPSConnection
from random import Random

import psycopg

from lab.benign.sockets import PATIENCE, size
from lab.sandbox import PASSWORD, USER
from lab.site import ASSETS, PAGES
from lab.stage import Actor

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname, TLS.verify_mode = False, ssl.CERT_NONE  # the lab's certificates are self-signed
MISTYPED = PASSWORD.swapcase()


def fetch(
    actor: Actor,
    server: str,
    port: int,
    paths: Sequence[str],
    headers: int = 60,
    body: bytes | None = None,
    idle: float = 0,
) -> None:
    """Request each path on one connection, with `headers` bytes of cookies, and keep it `idle` for a time."""
    source = (actor.address, 0)
    connection = (
        HTTPSConnection(server, port, timeout=3 * PATIENCE, source_address=source, context=TLS)
        if port in (443, 8443)
        else HTTPConnection(server, port, 3 * PATIENCE, source)
    )
    with closing(connection):
        connection.connect()
        for path in paths:
            connection.request("POST" if body else "GET", path, body, {"Cookie": "c" * headers})
            connection.getresponse().read()
        time.sleep(idle)


def call_api(actor: Actor, server: str, port: int, reply: int, upload: int = 0, wait: float = 0.03) -> None:
    """One request on a connection of its own. Sizes and the server's time vary around those given."""
    path = f"/api?bytes={size(actor, reply)}&wait={wait * actor.rng.uniform(0.3, 1.7):.3f}"
    fetch(actor, server, port, [path], size(actor, 150, 0.3), bytes(size(actor, upload)))


def browse(actor: Actor, sites: Sequence[str], port: int, connections: int) -> None:
    """Load a page, then its assets in parallel from any of the sites. Some connections are never used."""
    rng = actor.rng
    headers = size(actor, 450, 0.4)
    with ThreadPoolExecutor(connections) as pool:  # new threads inherit the namespace
        loads = [pool.submit(fetch, actor, sites[0], port, [rng.choice(PAGES)], headers)]
        for _ in range(rng.randint(connections // 2, connections - 1)):
            assets, idle = rng.sample(ASSETS, rng.choice([0, 1, 1, 2])), rng.choice([0, 1, 5, 10, 15])
            loads.append(pool.submit(fetch, actor, rng.choice(sites), port, assets, headers, idle=idle))
    for load in loads:
        load.result()


def passwords(rng: Random, slips: float = 0.12) -> list[str]:
    """What a person types: now and then a slip or two before the right one."""
    return [MISTYPED] * (rng.choice([1, 1, 2]) if rng.random() < slips else 0) + [PASSWORD]


def sign_in(actor: Actor, server: str, port: int) -> None:
    """Open the login form and fill it in."""
    fetch(actor, server, port, ["/login"], 400)
    for password in passwords(actor.rng):
        time.sleep(actor.rng.uniform(2, 6))
        fetch(actor, server, port, ["/login"], 450, f"user={USER}&password={password}".encode())


def transfer_files(actor: Actor, server: str, files: int, upload: int = 0, slips: float = 0) -> None:
    """Log in by FTP, and fetch or store files, each on a passive data port of its own."""
    with ftplib.FTP(server, timeout=PATIENCE, source_address=(actor.address, 0)) as session:
        for password in passwords(actor.rng, slips):
            with suppress(ftplib.error_perm):
                session.login(USER, password)
        for asset in actor.rng.sample(ASSETS, files):
            if upload:
                session.storbinary(f"STOR {actor.rng.random()}", io.BytesIO(bytes(size(actor, upload))))
            else:
                session.retrbinary(f"RETR {asset[1:]}", len)
            time.sleep(actor.rng.uniform(0.02, 0.3))


def poll_imap(actor: Actor, server: str, tls: bool, slips: float = 0) -> None:
    """Log in, look at the inbox, and now and then read a message."""
    with imaplib.IMAP4_SSL(server, ssl_context=TLS) if tls else imaplib.IMAP4(server) as session:
        for password in passwords(actor.rng, slips):
            with suppress(imaplib.IMAP4.error):
                session.login(USER, password)
        session.select(readonly=True)
        if actor.rng.random() < 0.25:
            session.fetch(str(actor.rng.randint(1, 6)), "(RFC822)")


def poll_pop3(actor: Actor, server: str, tls: bool) -> None:
    """Log in, count the messages, and now and then read one."""
    with closing(poplib.POP3_SSL(server, context=TLS) if tls else poplib.POP3(server)) as session:
        session.user(USER)
        session.pass_(PASSWORD)
        count, _ = session.stat()
        if actor.rng.random() < 0.2:
            session.retr(actor.rng.randint(1, count))
        session.quit()


def send_mail(actor: Actor, servers: Sequence[str], port: int = 25, median: int = 3000) -> None:
    """Deliver one message to one of the servers, usually after STARTTLS."""
    server = actor.rng.choice(servers)
    with smtplib.SMTP(server, port, "mail.example.test", PATIENCE, (actor.address, 0)) as session:
        if actor.rng.random() < 0.6:
            session.starttls(context=TLS)
        time.sleep(actor.rng.expovariate(4))
        text = "Subject: notes\n\n" + "A line of text.\n" * (size(actor, median, 1) // 16)
        session.sendmail("bob@example.test", f"{USER}@example.test", text)


def query(actor: Actor, server: str, statements: int) -> None:
    """Open a PostgreSQL connection for a few statements, as a script without a pool does."""
    with psycopg.connect(host=server, user="postgres", connect_timeout=PATIENCE, autocommit=True) as database:
        for _ in range(actor.rng.randint(1, statements)):
            database.execute("SELECT repeat('x', %s)", [size(actor, 200, 1.2)])
