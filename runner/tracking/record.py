"""One run in MLflow, and what each kind of event does to it. Doing any of them twice changes nothing."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from runner.tracking import description, naming
from runner.tracking.journal import Event

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

KEY_TAG = "treadle.key"  # the journal's own name for a run, which exists before MLflow has given it an id
STATUS_TAG = "treadle.status"
FOLDER_TAG = "treadle.folder"
STEP_TAG = "treadle.step"  # of a logged model's weights
# The dashboard lists no tag that starts with `mlflow.`.
OUTCOME_TAG = "mlflow.treadle.outcome"  # the paragraph that Treadle put first in the Description
SUCCESSOR_TAG = "mlflow.treadle.successor"  # the id of the run that has taken this one's place
DESCRIPTION_TAG = "mlflow.note.content"
TABLES_TAG = "mlflow.loggedArtifacts"  # what the dashboard shows as tables
MLFLOW_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED"}  # any other is KILLED
WRITTEN_ONCE = ("command", DESCRIPTION_TAG)  # a resumed run keeps the first
BEST = "best/"  # comparing runs plots the metric that was stored first, which should be this one
LONGEST_KEY, LONGEST_VALUE = 240, 6000


def find_run(client: MlflowClient, run_id: str | None, key: str | None, experiment_id: str) -> Run | None:
    """By its id, or else by its key. A deleted run is not found."""
    from mlflow.exceptions import MlflowException

    if run_id:
        try:
            run = client.get_run(run_id)
            if successor := run.data.tags.get(SUCCESSOR_TAG):
                return find_run(client, successor, key, experiment_id)
            if run.info.lifecycle_stage == "active":
                return run
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    key = re.sub(r"\W", "", key or "")
    return next(iter(client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", max_results=1)), None)


class RunRecord:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client, self.run_id = client, run_id

    def read(self) -> Run:
        return self.client.get_run(self.run_id)

    def set_tags(self, values: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        if values:
            self.client.log_batch(self.run_id, tags=[RunTag(*pair) for pair in values.items()])

    def set_status(self, status: str, time: int | None, cause: str | None = None, resume: str | None = None) -> None:
        known = self.read().data.tags
        tags = _valid_pairs({STATUS_TAG: status} | ({"error": cause} if cause else {}))
        old, new = known.get(OUTCOME_TAG, ""), _valid_text(description.outcome(status, cause, resume))
        if old != new:
            text = description.with_outcome(known.get(DESCRIPTION_TAG, ""), old, new)
            tags |= {OUTCOME_TAG: new, DESCRIPTION_TAG: text}
        self.set_tags(tags)
        if status == "running":
            for stale in {"error", "diverged"} & set(known):
                self.client.delete_tag(self.run_id, stale)
            self.client.update_run(self.run_id, MLFLOW_STATUS[status])
        else:
            self.client.set_terminated(self.run_id, MLFLOW_STATUS.get(status, "KILLED"), time)

    def last_steps(self) -> dict[str, int]:
        """Of each metric."""
        history = self.client.get_metric_history
        return {key: max(point.step for point in history(self.run_id, key)) for key in self.read().data.metrics}

    def metrics(self, events: list[Event], logged: Mapping[str, int], model_id: str | None) -> None:
        """Leaves out the steps up to those in `logged`."""
        from mlflow.entities import Metric

        points = [
            # MLflow would store infinity as 1.8e308, which flattens the curve.
            Metric(valid_key(key), value if math.isfinite(value) else math.nan, event["time"], event["step"], model_id)
            for event in events
            for key, value in event["values"].items()
        ]
        if new := [point for point in points if point.step > logged.get(point.key, -1)]:
            self.client.log_batch(self.run_id, metrics=sorted(new, key=lambda point: not point.key.startswith(BEST)))

    def params(self, event: Event) -> None:
        from mlflow.entities import Param

        values, known = _valid_pairs(event["values"]), self.read().data.params
        self.client.log_batch(self.run_id, params=[Param(k, v) for k, v in values.items() if k not in known])
        # A parameter can't change, but a resumed run may have more epochs.
        self.set_tags(_valid_pairs({f"resumed.{k}": v for k, v in values.items() if known.get(k, v) != v}))

    def tags(self, events: list[Event]) -> None:
        values = _valid_pairs({key: value for event in events for key, value in event["values"].items()})
        if kept := set(WRITTEN_ONCE) & set(values):
            kept &= set(self.read().data.tags)
        self.set_tags({key: value for key, value in values.items() if key not in kept})

    def command(self, event: Event) -> None:
        """The first reproduces the run. Those that resumed it follow."""
        known, text = self.read().data.tags, _valid_text(event["text"])
        first = known.get("command", text)
        paragraph = f"{'Reproduce' if first == text else 'Then resumed'} with: {description.code(text)}"
        tags = {"command": first} | ({} if first == text else {"resumed.command": text})
        self.set_tags(tags | {DESCRIPTION_TAG: description.with_paragraph(known.get(DESCRIPTION_TAG, ""), paragraph)})

    def describe(self, paragraph: str) -> None:
        text = self.read().data.tags.get(DESCRIPTION_TAG, "")
        self.set_tags({DESCRIPTION_TAG: description.with_paragraph(text, paragraph)})

    def name(self, event: Event) -> None:
        run = self.read()
        if run.info.run_name == event["base"]:  # else it has been named, perhaps by the user
            before = f"attributes.start_time < {run.info.start_time} and params.task = 'train'"
            earlier = self.client.search_runs([run.info.experiment_id], before, max_results=1)
            params, typed = (earlier[0].data.params, earlier[0].data.tags.get("command", "")) if earlier else ({}, "")
            name = naming.run_name(event["base"], event["words"], run.data.params, params, typed)
            self.client.update_run(self.run_id, name=_valid_text(name)[:LONGEST_KEY])

    def dataset(self, event: Event) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        source = json.dumps({"uri": event["source"]})
        dataset = Dataset(_valid_text(event["name"])[-LONGEST_KEY:], event["fingerprint"], "local", source)
        self.client.log_inputs(self.run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", event["use"])])])

    def view(self, event: Event) -> None:
        """A way to look at the runs table, which the experiment keeps."""
        self.client.set_experiment_tag(self.read().info.experiment_id, event["tag"], event["state"])

    def list_as_table(self, name: str) -> None:
        tables = json.loads(self.read().data.tags.get(TABLES_TAG, "[]"))
        if (entry := {"path": name, "type": "table"}) not in tables:
            self.set_tags({TABLES_TAG: json.dumps([*tables, entry])})

    def link_to(self, source: Run, step: int) -> str | None:
        """To the run whose weights of that step it uses. Returns the id of their logged model, if there is one."""
        from mlflow.entities import LoggedModelInput

        info = source.info
        self.set_tags({"model.run_id": info.run_id, "model.step": str(step)})
        page = f"#/experiments/{info.experiment_id}/runs/{info.run_id}?workflowType=machine_learning"
        self.describe(f"The model is step {step} of [{description.plain(info.run_name)}]({page}).")
        wanted = f"source_run_id = '{info.run_id}' AND tags.`{STEP_TAG}` = '{int(step)}'"
        for model in self.client.search_logged_models([info.experiment_id], wanted, max_results=1):
            if not self.read().inputs.model_inputs:
                self.client.log_inputs(self.run_id, models=[LoggedModelInput(model.model_id)])
            return str(model.model_id)
        return None


def valid_key(key: str) -> str:
    """MLflow takes few characters in a key, and only what would be a plain relative path."""
    parts = re.sub(r"[^\w./ :-]", "_", key)[:LONGEST_KEY].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)


def _valid_text(text: str) -> str:
    return text[:LONGEST_VALUE].encode(errors="replace").decode().replace("\0", " ")


def _valid_pairs(values: Mapping[str, str]) -> dict[str, str]:
    return {valid_key(key): _valid_text(value) for key, value in values.items()}
