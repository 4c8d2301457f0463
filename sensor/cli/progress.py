"""Progress bars on standard error. They show only in a terminal, and leave nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress

from sensor.cli.output import stderr


@contextmanager
def progress_bar(
    description: str, total: float | None = None, *, in_bytes: bool = False
) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that is told how much is done so far."""
    amount = progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn()
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        amount,
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        console=stderr,
        disable=not stderr.is_terminal,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.update(task, completed=done)
