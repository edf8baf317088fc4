"""What a task logs through. Each call appends to the run's journal and returns; none raises."""

from __future__ import annotations

import builtins
import contextlib
import json
import os
import shlex
import shutil
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ops.base.atomic import replacing
from ops.base.errors import RunError
from runner.base.console import note, warn
from runner.base.process.lock import HeldError
from runner.base.secrets import scrub, without_credentials
from runner.tracking import journal, store
from runner.tracking.config import TrackingConfig
from runner.tracking.figures import Draw, figure_svg
from runner.tracking.links import RunsView
from runner.tracking.pages import number_text
from runner.tracking.provenance import provenance_tags
from runner.tracking.record import SCORES_TAG
from runner.tracking.uploader import Report, Uploader

READY_SECONDS = 3.5  # how long after its uploader starts a save may wait for the run's id
FINISH_SECONDS = 180


class Tracker:
    def __init__(self, folder: Path, config: TrackingConfig | None = None) -> None:
        """Start the uploader. Nothing is logged until `begin`, so a command that is refused leaves no trace."""
        self.run_id: str | None = None  # these three are known once the store has answered
        self.experiment_id: str | None = None
        self.model_id: str | None = None
        self._folder = folder.resolve()
        self._config = config or TrackingConfig(enabled=False)
        self._address = self._config.address if self._config.enabled else ""
        self._key = ""
        self._journal: journal.Journal | None = None
        self._uploader: Uploader | None = None
        self._answered = threading.Event()
        self._started = time.monotonic()
        self._problem: str | None = None
        self._warned_of_disk = False
        if self._address:
            with self._guard():
                self._start_helper()

    @classmethod
    def start(
        cls, config: TrackingConfig, folder: Path, name: str | None, experiment: str | None, **options: Any
    ) -> Tracker:
        tracker = cls(folder, config)
        tracker.begin(name, experiment, **options)
        return tracker

    def begin(
        self,
        name: str | None,
        experiment: str | None,
        *,
        task: str | None = None,
        tags: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        continues: Path | None = None,
        guest: bool = False,
        resume: str | None = None,
    ) -> None:
        """Begin a new run, or go on with the one that has this `run_id` or is in the folder `continues`.

        A `guest` adds to that run, and leaves its status alone. `resume` is the command that would continue it.
        """
        if not self._address:
            return
        with self._guard():
            earlier = (journal.training_start(continues) if continues else None) or {}
            self._key = earlier.get("key") or uuid.uuid4().hex
            self._journal = journal.Journal(self._folder)
            self._journal.append(
                "start",
                version=journal.VERSION,
                key=self._key,
                run_id=run_id or earlier.get("run_id"),  # if it was resumed by id, the store never saw this key
                continues=os.path.relpath(continues.resolve(), self._folder) if continues else None,
                name=scrub(name),
                experiment=scrub(self._config.experiment or earlier.get("experiment") or experiment or "treadle"),
                uri=without_credentials(self._address),
                task=task,
                guest=guest,
                send_data=self._config.send_data,
                resume=scrub(resume),
            )
            self.tags(tags or {})
            if self._uploader:
                self._uploader.serve(self._folder, self._on_report)

    @property
    def active(self) -> bool:
        """Whether it is worth making something to log."""
        return self._journal is not None

    @property
    def loading(self) -> bool:
        """Whether the uploader is still busy with loading MLflow and opening the store."""
        return bool(self._uploader and self._journal and not self._uploader.warm and not self._answered.is_set())

    def ready(self) -> None:
        """Give the uploader a moment to answer."""
        if self.loading:
            self._answered.wait(self._started + READY_SECONDS - time.monotonic())

    def link(self, view: RunsView | None = None) -> str | None:
        """Return where to see the run: an address, or the command that opens the dashboard."""
        if not self._address:
            return None
        if store.is_server(self._address) and self.experiment_id:
            return (view or RunsView([self.experiment_id])).link(without_credentials(self._address))
        return store.command_for("ui", self._address, *([f"ui.sweep={view.sweep}"] if view and view.sweep else []))

    def view(self, view: RunsView) -> None:
        """Store a view of the runs table, which its link needs."""
        tag, state = view.saved()
        self._append("view", tag=tag, state=state)

    def params(self, values: Mapping[str, Any], typed: Mapping[str, str] | None = None) -> None:
        """Log the config, with the settings that were `typed` but are no key of it, such as `optimizer=sgd`."""
        if self._journal:
            self._append("params", values=scrub(typed or {}) | dict(_flatten(scrub(values))))

    def copy_params(self, folder: Path) -> None:
        """Log the parameters of the run in another folder, so that MLflow can compare this run with its like."""
        if self._journal and journal.journal_path(folder).is_file():
            for event, _ in journal.read_events(folder):
                if event["kind"] == "params":
                    self._append("params", values=event["values"])

    def tags(self, values: Mapping[str, Any]) -> None:
        if given := {key: scrub(str(value)) for key, value in values.items() if value is not None}:
            self._append("tags", values=given)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        if self._journal:
            self._append("metrics", step=int(step), values={key: float(value) for key, value in values.items()})

    def final_scores(self, scores: Mapping[str, float], step: int) -> None:
        """Log the kept model's scores under names that no curve has, and have the Description open with them."""
        self.metrics({key if key.startswith("test/") else f"final/{key}": value for key, value in scores.items()}, step)
        held_out = [key for key in scores if key.count("/") == 1 and not key.startswith("train/")]
        self.tags({SCORES_TAG: ", ".join(f"{key} {number_text(scores[key])}" for key in held_out) or None})

    def rewind(self, step: int) -> None:
        """Take back the points logged after this step, which belong to training that has been abandoned."""
        self._append("rewind", step=step)

    def provenance(self, command: Sequence[str], fingerprint: str | None) -> None:
        if self._journal:
            self._append("command", text=shlex.join(scrub(command)))
            self.tags(provenance_tags() | {"data.fingerprint": fingerprint})

    def name_by_differences(self, base: str, words: Sequence[str]) -> None:
        """Put what sets the run apart before its name. `words` are its overrides. Call this after `params`."""
        self._append("name", base=scrub(base), words=scrub(words))

    def dataset(self, name: str, source: str, fingerprint: str, use: Literal["train", "eval"]) -> None:
        self._append("dataset", name=scrub(name), source=scrub(source), fingerprint=fingerprint, use=use)

    def source(self, folder: Path, run_id: str | None, step: int | None, scores: bool = True) -> None:
        """Link to the training run whose weights this one uses. With `scores`, later metrics are its model's too."""
        if self._journal:
            start = journal.training_start(folder) or {}
            receipt = journal.Receipt.load(journal.receipt_path(folder, self._address))
            run_id = run_id or start.get("run_id") or (receipt.run_id if start else None)
            if start or run_id:
                self._append("source", key=start.get("key"), run_id=run_id, step=step, scores=scores)

    def text(self, name: str, text: str) -> None:
        if self._journal:
            self.bytes(name, scrub(text).encode(errors="replace"))

    def table(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if self._journal:
            plain = json.dumps({"columns": list(columns), "data": [list(row) for row in rows]}, default=_plain)
            table = scrub(json.loads(plain, parse_constant=str))  # a browser refuses a bare NaN
            self.bytes(name.removesuffix(".json") + ".json", json.dumps(table).encode(), table=True)

    def figure(self, name: str, draw: Draw) -> None:
        """Log what `draw` makes of an empty matplotlib figure. That is slow, so keep it away from training steps."""
        if self._journal:
            try:
                self.bytes(f"{name}.svg", figure_svg(draw))
            except Exception as error:  # no picture may turn a run into a failure
                _warn(f"couldn't draw {name}: {error}")

    def bytes(self, name: str, data: builtins.bytes, table: bool = False) -> None:
        if self._journal:
            with self._guard():
                with replacing(path := self._copy_for(name)) as partial:
                    partial.write_bytes(data)
                self._append("file", name=name, path=self._in_folder(path, name), table=table)

    def file(self, path: Path, name: str, single: bool = False) -> None:
        """Log a file or a folder. If `single`, it replaces the other files in its folder of artifacts."""
        if self._journal:
            with self._guard():
                self._append("file", name=name, path=self._in_folder(path, name), single=single)

    def model(self, folder: Path, name: str, step: int, kept: bool = False) -> None:
        """Log a saved MLflow model, so that it can be registered. `kept` says that the run's final scores are its."""
        if self._journal:
            with self._guard():
                self._append("model", name=name, path=self._in_folder(folder, name), step=step, kept=kept)

    def finish(
        self, status: Literal["finished", "failed", "interrupted", "pruned", "abandoned"], cause: str | None = None
    ) -> None:
        """Mark the run, and wait until the store has everything or has failed to take it."""
        self._append("end", status=status, cause=scrub(cause))
        began, self._journal = self._journal, None
        if began:
            began.close()
        uploader, self._uploader = self._uploader, None
        if uploader and (problem := uploader.release(FINISH_SECONDS) or self._problem) and began:
            _warn(
                f"MLflow is missing some of this run ({problem}). It is all on disk. "
                f"Send it later with: {store.command_for('sync', self._address)}"
            )

    def _start_helper(self) -> None:
        self._uploader = Uploader.start(self._address)

    def _on_report(self, report: Report) -> None:
        if "notice" in report:
            return note(report["notice"])
        self.run_id = report["run_id"] or None
        self.experiment_id = report["experiment_id"]
        self.model_id = report["model_id"]
        if report["problem"] and not self._problem and self._journal:
            _warn(
                f"can't log to MLflow at {self._address} ({report['problem']}). "
                "The run goes on, and keeps its log on disk until MLflow takes it."
            )
        self._problem = report["problem"]
        self._answered.set()

    def _in_folder(self, path: Path, name: str) -> str:
        """Return a file's place in the run's folder, copying it in if it lies elsewhere."""
        path = path.resolve()
        if not path.is_relative_to(self._folder):
            copy = self._copy_for(name)
            path = shutil.copytree(path, copy, dirs_exist_ok=True) if path.is_dir() else shutil.copyfile(path, copy)
        return str(path.relative_to(self._folder))

    def _copy_for(self, name: str) -> Path:
        folder = self._folder / journal.FOLDER / "files"
        folder.mkdir(exist_ok=True)
        return folder / uuid.uuid5(uuid.NAMESPACE_URL, ascii(self._key + name)).hex

    def _append(self, kind: str, **content: Any) -> None:
        if self._journal:
            with self._guard():
                self._journal.append(kind, **content)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RunError, HeldError) as error:
            if not self._warned_of_disk:
                _warn(f"can't write the tracking log in {self._folder} ({error}). The run goes on without some of it.")
            self._warned_of_disk = True


def _warn(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may have gone
        warn(scrub(message))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", str(value)
