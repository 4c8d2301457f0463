"""`console`, and `analysts add`, `list` and `remove`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sensor.cli.options import DbOption, FormatOption, open_store
from sensor.cli.output import Format, print_rows, remark, say
from sensor.settings import load_settings

app = typer.Typer()
analysts_app = typer.Typer(name="analysts", help="Say who may log in to the console.", no_args_is_help=True)
app.add_typer(analysts_app)

Name = Annotated[str, Argument(metavar="NAME", help="It is recorded with all that this analyst does.")]


@app.command()
def console(
    db: DbOption = None,
    port: Annotated[int | None, Option(metavar="N", help="0 takes a free one.", show_default="8642")] = None,
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Any but loopback needs TLS or a proxy.", show_default="127.0.0.1"),
    ] = None,
    name: Annotated[list[str] | None, Option(metavar="HOST", help="A host name that analysts type.")] = None,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its private key.")] = None,
    proxy: Annotated[
        list[str] | None, Option(metavar="CIDR", help="The address of a proxy that provides HTTPS.")
    ] = None,
) -> None:
    """Serve the analyst's console and its JSON API."""
    from sensor.analysts import admit
    from sensor.console.server import Server
    from storage import analysts

    settings = load_settings(
        db=db,
        console_port=port,
        console_host=host,
        console_names=name or None,
        console_tls_cert=tls_cert,
        console_tls_key=tls_key,
        console_proxies=proxy or None,
    )
    with open_store(settings) as store:
        server, me = Server(store, settings), settings.analyst
        with store.read() as snapshot:
            is_first = not analysts.everyone(snapshot)
        say(f"The console for {store.location.name} is at {server.url}")
        if is_first and "JOURNAL_STREAM" in os.environ and not sys.stdout.isatty():
            # A log is no place for a token.
            say("No one can log in yet. For a token: flowcert analysts add NAME")
        elif is_first:
            with store.write() as writing:
                token = admit(writing, me, me, renew=True)
            say(f"Log in as {me} with this token, which is shown only once:")
            print(token)
        else:
            say("For a new token: flowcert analysts add NAME --renew", "dim")
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            server.run()


@analysts_app.command()
def add(
    name: Name,
    renew: Annotated[bool, Option("--renew", help="Replace a token, and end its logins.")] = False,
    db: DbOption = None,
) -> None:
    """Print a new analyst's token. Only its hash is stored."""
    from sensor.analysts import admit

    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        token = admit(writing, settings.analyst, name, renew=renew)
    remark(f"The token of {name}, which is shown only once:")
    print(token)


@analysts_app.command("list")
def list_analysts(db: DbOption = None, form: FormatOption = Format.TABLE) -> None:
    """List those who have a token."""
    from storage import analysts

    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        print_rows(analysts.everyone(snapshot), analysts.COLUMNS, form)


@analysts_app.command()
def remove(name: Name, db: DbOption = None) -> None:
    """Revoke a token. Its logins end at once."""
    from sensor.analysts import revoke

    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        revoke(writing, settings.analyst, name)
    say(f"Revoked the token of {name}.")
