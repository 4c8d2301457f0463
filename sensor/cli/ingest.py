"""`ingest`, `certify` and `demo`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sensor.cli.interrupts import drained_on_interrupt
from sensor.cli.options import DbOption, DeviceOption, ModelOption, RayOption, open_store
from sensor.cli.output import say
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.settings import Settings, load_settings
from sensor.text import counted

if TYPE_CHECKING:
    from sensor.models import ChosenModel
    from storage.store import Store

app = typer.Typer()

DEMO_CAPTURE = Path(__file__).parents[1] / "demo.pcap"
DEMO_DB = "flowcert-demo.db"


@app.command()
def demo(
    db: Annotated[str, Option("--db", metavar="DB", help="A store for the demo.")] = DEMO_DB,
    model: ModelOption = None,
) -> None:
    """Find a scan, failed logins and a flood in a packaged capture."""
    from storage.filter import Filter
    from storage.queries import alerts

    # The demo is about its own network and model, whatever this machine's settings say.
    settings = Settings.model_construct(db=db, model=model)
    _ingest([DEMO_CAPTURE], settings)
    with open_store(settings) as store, store.read() as snapshot:
        examples = [f"show {alert['flow_id']}" for alert in alerts(snapshot, Filter(), 1)]
    say()
    say("Now try:")
    for command in ("incidents", "alerts --certified", *examples, "console"):
        say(f"  flowcert {command} --db {shlex.quote(store.location.name)}")


@app.command()
def ingest(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Captures, flow tables, folders, or - for a pipe."),
    ],
    db: DbOption = None,
    model: ModelOption = None,
    certify: Annotated[bool, Option(help="Without it, flows stay pending for `flowcert certify`.")] = True,
    engine: Annotated[str, Option(metavar="NAME", help="native, nfstream or scapy.")] = "native",
    sensor: Annotated[
        str | None,
        Option(metavar="NAME", help="The name that the flows are stored under.", show_default="default"),
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Classify, store and certify the flows of captures."""
    _ingest(inputs, load_settings(db=db, model=model, sensor=sensor, device=device), engine, certify=certify)


@app.command()
def certify(
    db: DbOption = None,
    model: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Give this model all that is pending.", show_default="each flow's own model"
        ),
    ] = None,
    again: Annotated[bool, Option("--again", help="Also certify what other models have judged.")] = False,
    device: DeviceOption = None,
    ray: RayOption = None,
) -> None:
    """Certify the pending flows, alerts first, then exit."""
    from sensor import models
    from storage import queue

    settings = load_settings(db=db, model=model, device=device, ray=ray)
    chosen = models.ChosenModel.of(settings)
    with open_store(settings) as store:
        if model or again:
            _ = chosen.certifier  # Only a model that loads is given others' work.
        models.adopt(store, chosen, take_over=bool(model or again))
        if again:
            models.queue_again(store, chosen)
        found, missing = models.with_work(store, chosen)
        done = sum(
            _work_off(store, each, priority) for priority in (queue.ALERTS, queue.OTHERS) for each in found
        )
    if done or not missing:
        say(f"Gave certificates to {counted(done, 'flow')}." if done else "Nothing was left to certify.")
    if missing:
        raise SensorError(
            f"flows wait for model {missing[0].model_id}, which is not in {missing[0].folder}: "
            f"give --model its folder, or another model of the profile {missing[0].profile}"
        )


def _ingest(
    inputs: Sequence[Path], settings: Settings, engine: str = "native", *, certify: bool = True
) -> None:
    from sensor import ingest
    from sensor.cli.summary import Summary
    from sensor.models import ChosenModel
    from storage import queue

    chosen = ChosenModel.of(settings)
    extraction = ingest.open_inputs(inputs, chosen, engine)
    with open_store(settings, create=True) as store:
        with progress_bar("Checking the inputs"):
            result = ingest.pass_over_known(store, chosen, extraction)
        with (
            drained_on_interrupt(extraction.inputs),
            progress_bar("Reading and classifying", extraction.total_bytes, in_bytes=True) as on_progress,
        ):
            extraction.on_progress = on_progress
            ingest.ingest(store, chosen, extraction, result)
        summary = Summary(store, result, chosen.spec.id)
        if certify:
            _work_off(store, chosen, queue.ALERTS)
            summary.print_incidents()
            _work_off(store, chosen, queue.OTHERS)
        summary.print_all()


def _work_off(store: "Store", chosen: "ChosenModel", priority: int) -> int:
    from sensor.certifying import Backlog
    from storage import queue

    backlog = Backlog(store, chosen.settings, chosen.spec.id, priority)
    if not backlog.size:
        return 0
    what = "alerts" if priority == queue.ALERTS else "the other flows"
    with progress_bar(f"Certifying {what}", backlog.size) as on_progress:
        return backlog.work_off(chosen.certifier, on_progress)
