"""What a task logs through. Each call appends to the run's journal and returns; none raises."""

from __future__ import annotations

import builtins
import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from runner.base.secrets import scrub, without_credentials
from runner.tracking import journal, store
from runner.tracking.config import TrackingConfig
from runner.tracking.figures import Draw, figure_svg
from runner.tracking.provenance import provenance_tags

READY_SECONDS = 3.5  # how long after `start` the first step may be held back
FINISH_SECONDS = 180
START_HELPER = (
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from runner.tracking.helper import main; main()"
)


class Tracker:
    def __init__(self, folder: Path, address: str = "") -> None:
        """A tracker that logs nothing. Use `start`."""
        self.run_id: str | None = None  # known once the store has answered
        self._folder = folder.resolve()
        self._address = address
        self._experiment_id: str | None = None
        self._journal: journal.Journal | None = None
        self._helper: subprocess.Popen[builtins.bytes] | None = None
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._answered = threading.Event()
        self._started = time.monotonic()
        self._problem: str | None = None
        self._warned_of_disk = False

    @classmethod
    def start(
        cls,
        config: TrackingConfig,
        folder: Path,
        name: str | None,
        experiment: str | None,
        run_id: str | None = None,
        tags: Mapping[str, Any] | None = None,
        continues: Path | None = None,
    ) -> Tracker:
        """Begin a run, or continue the one with this `run_id` or in the folder `continues`."""
        if not config.enabled:
            return cls(folder)
        tracker = cls(folder, config.address)
        with tracker._guard():
            earlier = (journal.last_start(continues) if continues else None) or {}
            tracker._journal = journal.Journal(folder)
            tracker._journal.append(
                "start",
                version=journal.VERSION,
                key=earlier.get("key") or uuid.uuid4().hex,
                run_id=run_id,
                continues=os.path.relpath(continues.resolve(), tracker._folder) if continues else None,
                name=scrub(name),
                experiment=scrub(config.experiment or earlier.get("experiment") or experiment or "treadle"),
                uri=without_credentials(config.address),
            )
            tracker.tags(tags or {})
            tracker._start_helper()
        return tracker

    def ready(self) -> None:
        """Give the helper a moment to load MLflow, so that it takes no CPU from the steps that follow."""
        if self._helper:
            self._answered.wait(self._started + READY_SECONDS - time.monotonic())

    @property
    def link(self) -> str | None:
        """Where to see the run: an address, or the command that opens the dashboard."""
        if not self._address:
            return None
        if store.is_server(self._address) and self._experiment_id:
            return store.runs_link(without_credentials(self._address), self._experiment_id)
        return store.command_for("ui", self._address)

    def params(self, values: Mapping[str, Any]) -> None:
        if self._journal:
            self._append("params", values=dict(_flatten(scrub(values))))

    def tags(self, values: Mapping[str, Any]) -> None:
        if self._journal and values:
            self._append("tags", values={key: scrub(str(value)) for key, value in values.items() if value is not None})

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        if self._journal:
            self._append("metrics", step=int(step), values={key: float(value) for key, value in values.items()})

    def provenance(self, command: Sequence[str], fingerprint: str | None) -> None:
        if self._journal:
            self.tags(provenance_tags(scrub(command), fingerprint))

    def text(self, name: str, text: str) -> None:
        if self._journal:
            self.bytes(name, scrub(text).encode(errors="replace"))

    def table(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if self._journal:
            plain = json.dumps({"columns": list(columns), "data": [list(row) for row in rows]}, default=_plain)
            table = scrub(json.loads(plain, parse_constant=str))  # a browser refuses a bare NaN
            self.bytes(name.removesuffix(".json") + ".json", json.dumps(table).encode(), table=True)

    def figure(self, name: str, draw: Draw) -> None:
        """`draw` is given an empty matplotlib figure. That takes a while, so keep it away from training steps."""
        if self._journal:
            try:
                self.bytes(f"{name}.svg", figure_svg(draw))
            except Exception as error:  # no picture may turn a run into a failure
                _warn(f"couldn't draw {name}: {error}")

    def bytes(self, name: str, data: builtins.bytes, table: bool = False) -> None:
        if self._journal:
            with self._guard():
                path = self._copy_for(name)
                (draft := path.with_suffix(".tmp")).write_bytes(data)
                draft.replace(path)
                self._append("file", name=name, path=str(path.relative_to(self._folder)), table=table)

    def file(self, path: Path, name: str) -> None:
        """Log a file or a folder. One inside the run's folder is not copied, but read when it is delivered."""
        if self._journal:
            with self._guard():
                path = path.resolve()
                if path.is_relative_to(self._folder):
                    pass
                elif path.is_dir():
                    path = shutil.copytree(path, self._copy_for(name), dirs_exist_ok=True)
                else:
                    path = shutil.copyfile(path, self._copy_for(name))
                self._append("file", name=name, path=str(path.relative_to(self._folder)))

    def finish(self, status: Literal["finished", "failed", "interrupted"]) -> None:
        """Mark the run, and wait until the store has everything or has failed to take it."""
        if self._journal is None:
            return
        self._append("end", status=status)
        self._journal.close()
        self._journal = None
        if self._helper and self._helper.stdin:
            self._helper.stdin.close()
            try:
                if code := self._helper.wait(FINISH_SECONDS):
                    self._problem = f"the process that sends to it ended with status {code}"
            except subprocess.TimeoutExpired:
                self._helper.kill()
                self._helper.wait()
                self._problem = f"it took more than {FINISH_SECONDS} s"
            self._listener.join()
        if self._problem:
            _warn(
                f"MLflow is missing some of this run ({self._problem}). It is all on disk. "
                f"Send it later with: {store.command_for('sync', self._address)}"
            )

    def _start_helper(self) -> None:
        with (self._folder / journal.FOLDER / "helper.log").open("ab") as log:
            self._helper = subprocess.Popen(
                [sys.executable, "-P", "-c", START_HELPER, str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # The address may hold a password, and anyone on the machine can read a command line.
                env={**os.environ, "MLFLOW_TRACKING_URI": self._address, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of reach of Ctrl-C, and of a kill aimed at the run's group
            )
        self._listener.start()

    def _listen(self) -> None:
        assert self._helper and self._helper.stdout
        with self._helper.stdout as reports:
            for report in map(json.loads, reports):
                self.run_id, self._experiment_id = report["run_id"] or None, report["experiment_id"]
                if report["problem"] and not self._problem and self._journal:
                    _warn(
                        f"can't log to MLflow at {self._address} ({report['problem']}). "
                        "The run goes on, and keeps its log on disk until MLflow answers."
                    )
                self._problem = report["problem"]
                self._answered.set()
        self._answered.set()

    def _copy_for(self, name: str) -> Path:
        folder = self._folder / journal.FOLDER / "files"
        folder.mkdir(exist_ok=True)
        return folder / uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)).hex

    def _append(self, kind: str, **content: Any) -> None:
        assert self._journal
        with self._guard():
            self._journal.append(kind, **content)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned_of_disk:
                _warn(f"can't write the tracking log in {self._folder} ({error}). The run goes on without some of it.")
            self._warned_of_disk = True


def _warn(message: str) -> None:
    print(f"Warning: {scrub(message)}", file=sys.stderr, flush=True)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", str(value)
