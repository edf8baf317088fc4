"""Training's progress: a bar on a terminal or in a notebook, and plain lines anywhere else."""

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


class NotebookBar(Display):
    """Plain HTML, which needs no widget extension and stays in the saved notebook."""

    interval = 0.25

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/html": "<progress></progress>", "text/plain": ""}, raw=True, display_id=True)

    def update(self, epoch: int, step: int, total: int, loss: float, items_per_s: float, seconds_left: float) -> None:
        self._show(step, total, f"epoch {epoch}  {_status(loss, items_per_s, seconds_left)}")

    def finish(self) -> None:
        self._show(1, 1, "done")

    def _show(self, step: int, total: int, text: str) -> None:
        html = f'<progress value="{step}" max="{total}"></progress> {text}'
        self._handle.update({"text/html": html, "text/plain": text}, raw=True)


@contextmanager
def open_display() -> Iterator[Display]:
    if _on_terminal():
        bar = Bar()
        with bar.progress:
            yield bar
    elif _in_notebook():
        yield (shown := NotebookBar())
        shown.finish()
    else:
        yield Display()


def _in_notebook() -> bool:
    """Whether the output goes to a Jupyter kernel's cell, and has not been redirected."""
    return type(sys.stdout).__module__.startswith(("ipykernel.", "google.colab."))


def _on_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _status(loss: float, items_per_s: float, seconds_left: float) -> str:
    left = timedelta(seconds=round(min(seconds_left, 1e9)))
    return f"loss {loss:.4f}  {items_per_s:,.0f} items/s  {left} left"
