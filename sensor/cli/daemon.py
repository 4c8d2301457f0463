"""`run`."""

import os
import signal
from pathlib import Path
from threading import Event, Thread
from typing import Annotated, Any

import typer
from typer import Option

from sensor.cli.options import DbOption, DeviceOption, ModelOption, RayOption
from sensor.settings import Settings, load_settings, require_one_input

app = typer.Typer()


def _option(panel: str, metavar: str, help: str, *names: str, default: str | bool = False) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=default)


Interface = Annotated[str | None, _option("Input", "IF", "Capture on this interface.", "--interface", "-i")]
Engine = Annotated[
    str | None, _option("Input", "NAME", "native (tcpdump), nfstream or scapy.", default="native")
]
Bpf = Annotated[str | None, _option("Input", "BPF", "A capture filter.", "--bpf", "--filter")]
Watch = Annotated[Path | None, _option("Input", "DIR", "Follow the captures in this folder.")]
Logs = Annotated[list[Path] | None, _option("Input", "FILE", "Follow an eve.json or a conn.log.", "--log")]
Eve = Annotated[Path | None, _option("Output", "FILE", "Append incidents to this file as EVE JSON.")]
Hook = Annotated[str | None, _option("Output", "URL", "Post each new certified incident here.")]
Listen = Annotated[
    str | None,
    _option("Output", "HOST:PORT", "Serve /metrics and /health, or off.", default="127.0.0.1:9731"),
]
Every = Annotated[str | None, _option("Certifier", "SPAN", "The time between its runs.", default="2s")]
Cron = Annotated[str | None, _option("Certifier", "LINE", "Run it by cron instead, in UTC.")]
SensorName = Annotated[
    str | None,
    Option(metavar="NAME", help="The name that the flows are stored under.", show_default="default"),
]


@app.command()
def run(
    interface: Interface = None,
    engine: Engine = None,
    bpf: Bpf = None,
    watch: Watch = None,
    logs: Logs = None,
    eve: Eve = None,
    webhook: Hook = None,
    listen: Listen = None,
    certify_every: Every = None,
    certify_cron: Cron = None,
    db: DbOption = None,
    model: ModelOption = None,
    sensor: SensorName = None,
    device: DeviceOption = None,
    ray: RayOption = None,
) -> None:
    """Run beside a sensor: classify and certify an interface's or a folder's traffic until stopped."""
    settings = daemon_settings(**locals())
    require_one_input(settings)
    stop = Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        # Set from another thread, because the one that is interrupted may hold the event's lock.
        signal.signal(ending, lambda *_: Thread(target=stop.set).start())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(variable, "1")

    from sensor.daemon.logs import start_logging
    from sensor.daemon.service import serve

    start_logging(settings)
    serve(settings, stop)


def daemon_settings(**flags: Any) -> Settings:
    """The settings, in which a flag for one kind of input sets aside the file's for the other."""
    settings = load_settings(**flags | {"logs": flags.get("logs") or None})
    if bool(flags.get("interface")) == bool(flags.get("watch")):
        return settings
    return settings.model_copy(
        update={"watch": None} if flags["interface"] else {"interface": None, "bpf": flags.get("bpf")}
    )
