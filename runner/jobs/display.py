"""Training's progress: a bar on a terminal, and plain lines anywhere else."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from runner.base.console import say


class Display:
    """Prints a line now and then."""

    interval = 10.0  # seconds between updates

    def update(self, epoch: int, step: int, total: int, loss: float, items_per_s: float, seconds_left: float) -> None:
        say(f"epoch {epoch}  step {step}/{total}  {_status(loss, items_per_s, seconds_left)}")


class Bar(Display):
    interval = 0.25

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn

        # Training redraws it, since a refresh thread would compete with the kernels.
        self.progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(20),
            TextColumn("{task.fields[status]}"),
            auto_refresh=False,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),
        )
        self._task = self.progress.add_task("starting", total=None, status="")

    def update(self, epoch: int, step: int, total: int, loss: float, items_per_s: float, seconds_left: float) -> None:
        status = f"{100 * step // total}%  {_status(loss, items_per_s, seconds_left)}"
        self.progress.update(
            self._task, description=f"epoch {epoch}", completed=step, total=total, status=status, refresh=True
        )


@contextmanager
def open_display() -> Iterator[Display]:
    if _on_terminal():
        bar = Bar()
        with bar.progress:
            yield bar
    else:
        yield Display()


def _on_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _status(loss: float, items_per_s: float, seconds_left: float) -> str:
    left = timedelta(seconds=round(min(seconds_left, 1e9)))
    return f"loss {loss:.4f}  {items_per_s:,.0f} items/s  {left} left"
