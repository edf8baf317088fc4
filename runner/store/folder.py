"""A training run's output folder: who may write to it, and which checkpoints it keeps."""

import itertools
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ops.base.atomic import remove_partials, replacing
from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.paths import project
from runner.base.process.lock import HeldError, locked
from runner.store.checkpoint import (
    CONTINUED,
    MODEL,
    RUN,
    SAVES,
    Checkpoint,
    checksum,
    list_checkpoints,
    list_saves,
    write_model,
    write_save,
)
from runner.store.records import write_record

LEAST_FROZEN = 0.1  # below this fraction of the weights, a save stays whole, and so can replace a damaged model


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest: Path | None = None  # the newest save that is known to be intact
        self.published: int | None = None  # the step of the weights in MODEL
        self._checksums: dict[str, int] = {}

    def describe(self, config: Mapping[str, Any], start: str | None) -> None:
        """Store enough to start again: the config, and the checkpoint that the first weights come from."""
        write_record(self.path / RUN, {"config": config, "start": start, "directory": str(project().folder)})

    def save(self, checkpoint: Checkpoint, frozen: Collection[str] = ()) -> None:
        """Keep this save and the one before it. Nothing is deleted until both new files are whole.

        The weights in `frozen` never change. Where they are much of the model, only MODEL holds them.
        """
        path = self.path / SAVES / f"step-{checkpoint.step}.safetensors"
        best = checkpoint.best()
        left_out = self._checksums_of([name for name in frozen if best.weights[name] is checkpoint.weights[name]], best)
        if left_out and not (self.path / MODEL).exists():
            with replacing(path) as partial:  # the save is of no use until the model is there
                write_save(checkpoint, partial, left_out)
                self._publish(best)
        else:
            write_save(checkpoint, path, left_out)
        previous = self.latest
        self.latest = path
        self._publish(best)
        if previous != path:
            for old in list_saves(self.path):
                if old not in (path, previous):
                    old.unlink()

    def _publish(self, best: Checkpoint) -> None:
        if best.step != self.published:
            write_model(best, self.path / MODEL)
            self.published = best.step

    def _checksums_of(self, names: list[str], model: Checkpoint) -> dict[str, int]:
        sizes = {name: array.nbytes for name, array in model.weights.items()}
        if sum(sizes[name] for name in names) < LEAST_FROZEN * sum(sizes.values()):
            return {}
        self._checksums |= {name: checksum(model.weights[name]) for name in names if name not in self._checksums}
        return {name: self._checksums[name] for name in names}


@contextmanager
def claim(path: Path, resumed: Path | None) -> Iterator[RunFolder]:
    """Take a run's folder for this process. A run resumed from elsewhere is copied in, and is unchanged there."""
    path.mkdir(parents=True, exist_ok=True)
    in_place = resumed is not None and resumed.resolve() == path.resolve()
    if resumed and resumed.is_file() and resumed.resolve().is_relative_to(path.resolve()):
        raise InputError(
            f"to resume in {path}, give that folder. To resume from one file, use another folder.", "resume"
        )
    with ExitStack() as stack:
        stack.enter_context(_locked(path))
        remove_partials(path)
        remove_partials(path / SAVES)
        if resumed and resumed.is_dir() and not in_place:
            stack.enter_context(_locked(resumed))
        if not in_place:
            stack.enter_context(_earlier_run_set_aside(path))
            if resumed:
                _copy_run(resumed, path)
        yield RunFolder(path)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".lock"))
        except HeldError:
            raise InputError(f"another process is training in {folder}. Wait for it to end, or stop it.") from None
        yield


@contextmanager
def _earlier_run_set_aside(folder: Path) -> Iterator[None]:
    """Two runs' checkpoints must never mix, and the earlier ones must not be lost."""
    names = [name for name in (MODEL, SAVES, RUN, CONTINUED) if (folder / name).exists()]
    if names in ([], [RUN]):
        (folder / RUN).unlink(missing_ok=True)
        try:
            yield
        except InputError:
            if not list_checkpoints(folder):  # it was refused, so there is no run to start again
                (folder / RUN).unlink(missing_ok=True)
            raise
        return
    aside = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
    aside.mkdir()
    for name in names:
        (folder / name).rename(aside / name)
    note(f"{folder} held an earlier run. Its checkpoints are now in {aside}.")
    try:
        yield
    except InputError:
        if not list_checkpoints(folder):
            (folder / RUN).unlink(missing_ok=True)
            for name in names:
                (aside / name).replace(folder / name)
            aside.rmdir()
            note(f"The new run didn't start, so the earlier one is back in {folder}.")
        raise


def _copy_run(source: Path, folder: Path) -> None:
    if source.is_file():
        return
    # RUN goes last: a folder that holds only RUN would start again from step 0.
    for file in [source / MODEL, *list_saves(source), source / RUN]:
        if file.is_file():
            with replacing(folder / file.relative_to(source)) as partial:
                shutil.copyfile(file, partial)
    with suppress(RunError):  # the source may be read-only
        write_record(source / CONTINUED, {"folder": str(folder)})
