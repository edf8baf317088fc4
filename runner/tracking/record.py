"""One run in MLflow, and what each kind of event does to it. Doing any of them twice changes nothing."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from runner.tracking import description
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
SCORES_TAG = "mlflow.treadle.scores"  # the kept model's, as the Description gives them
REWOUND_TAG = "mlflow.treadle.rewound"  # when it last happened, so that sending a journal again doesn't repeat it
DESCRIPTION_TAG = "mlflow.note.content"
TABLES_TAG = "mlflow.loggedArtifacts"  # what the dashboard shows as tables
MLFLOW_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED", "diverged": "FAILED"}
WRITTEN_ONCE = ("command", DESCRIPTION_TAG)  # a resumed run keeps the first
BEST = "best/"  # comparing runs plots the metric that was stored first, which should be this one
FINAL = ("final/", "test/")  # the scores of the kept model, which are not curves
LONGEST_KEY = 240
LONGEST_VALUE = 6000


def find_run(client: MlflowClient, run_id: str | None, key: str | None, experiment_id: str) -> Run | None:
    """Find a run by its id, or else by its key. A deleted run is not found."""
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
        self.client = client
        self.run_id = run_id

    def read(self) -> Run:
        return self.client.get_run(self.run_id)

    def set_tags(self, values: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        if values:
            self.client.log_batch(self.run_id, tags=[RunTag(*pair) for pair in values.items()])

    def set_status(self, status: str, time: int | None, cause: str | None = None, resume: str | None = None) -> None:
        known = self.read().data.tags
        tags = {"error": _valid_text(cause)} if cause and status == "failed" else {}
        if status == "finished" and "diverged" in known:
            status = "diverged"
            cause = known["diverged"].removeprefix("training diverged: ")
        tags[STATUS_TAG] = status
        old = known.get(OUTCOME_TAG, "")
        new = _valid_text(description.outcome(status, cause, resume, known.get(SCORES_TAG), known.get("diagnosis")))
        if old != new:
            text = description.with_outcome(known.get(DESCRIPTION_TAG, ""), old, new)
            tags |= {OUTCOME_TAG: new, DESCRIPTION_TAG: text}
        self.set_tags(tags)
        if status == "running":
            for stale in {"error", "diverged", "diagnosis", SCORES_TAG} & set(known):
                self.client.delete_tag(self.run_id, stale)
            self.client.update_run(self.run_id, MLFLOW_STATUS[status])
        else:
            self.client.set_terminated(self.run_id, MLFLOW_STATUS.get(status, "KILLED"), time)

    def last_steps(self) -> dict[str, int]:
        """Return the last step of each metric."""
        history = self.client.get_metric_history
        return {key: max(point.step for point in history(self.run_id, key)) for key in self.read().data.metrics}

    def metrics(self, events: list[Event], logged: Mapping[str, int], model_id: str | None) -> None:
        """Log the points, leaving out those of curves up to the steps in `logged`."""
        from mlflow.entities import Metric

        points = [
            # MLflow would store infinity as 1.8e308, which flattens the curve.
            Metric(valid_key(key), value if math.isfinite(value) else math.nan, event["time"], event["step"], model_id)
            for event in events
            for key, value in event["values"].items()
        ]
        if new := [point for point in points if point.key.startswith(FINAL) or point.step > logged.get(point.key, -1)]:
            self.client.log_batch(self.run_id, metrics=sorted(new, key=lambda point: not point.key.startswith(BEST)))

    def params(self, event: Event) -> None:
        from mlflow.entities import Param

        values = _valid_pairs(event["values"])
        known = self.read().data.params
        self.client.log_batch(self.run_id, params=[Param(k, v) for k, v in values.items() if k not in known])
        # A parameter can't change, but a resumed run may have more epochs.
        self.set_tags(_valid_pairs({f"resumed.{k}": v for k, v in values.items() if known.get(k, v) != v}))

    def tags(self, events: list[Event]) -> None:
        values = _valid_pairs({key: value for event in events for key, value in event["values"].items()})
        if kept := set(WRITTEN_ONCE) & set(values):
            kept &= set(self.read().data.tags)
        self.set_tags({key: value for key, value in values.items() if key not in kept})

    def command(self, event: Event) -> None:
        """Describe the command that reproduces the run, or one that resumed it."""
        known = self.read().data.tags
        text = _valid_text(event["text"])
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
            name = description.run_name(event["base"], event["words"], run.data.params, params, typed)
            self.client.update_run(self.run_id, name=_valid_text(name)[:LONGEST_KEY])

    def dataset(self, event: Event) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        source = json.dumps({"uri": event["source"]})
        dataset = Dataset(_valid_text(event["name"])[-LONGEST_KEY:], event["fingerprint"], "local", source)
        self.client.log_inputs(self.run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", event["use"])])])

    def view(self, event: Event) -> None:
        """Store a view of the runs table, in the run's experiment."""
        self.client.set_experiment_tag(self.read().info.experiment_id, event["tag"], event["state"])

    def list_as_table(self, name: str) -> None:
        tables = json.loads(self.read().data.tags.get(TABLES_TAG, "[]"))
        if (entry := {"path": name, "type": "table"}) not in tables:
            self.set_tags({TABLES_TAG: json.dumps([*tables, entry])})

    def link_to(self, source: Run, step: int | None) -> str | None:
        """Link to the run whose weights this one uses. Return the id of their logged model, if there is one."""
        from mlflow.entities import LoggedModelInput

        info = source.info
        self.set_tags({"model.run_id": info.run_id} | ({} if step is None else {"model.step": str(step)}))
        page = f"#/experiments/{info.experiment_id}/runs/{info.run_id}?workflowType=machine_learning"
        which = "from" if step is None else f"step {step} of"
        self.describe(f"The model is {which} [{description.plain(info.run_name)}]({page}).")
        if step is None:
            return None
        query = f"source_run_id = '{info.run_id}' AND tags.`{STEP_TAG}` = '{int(step)}'"
        for model in self.client.search_logged_models([info.experiment_id], query, max_results=1):
            if not self.read().inputs.model_inputs:
                self.client.log_inputs(self.run_id, models=[LoggedModelInput(model.model_id)])
            return str(model.model_id)
        return None

    def successor(self, step: int) -> RunRecord:
        """Copy the run up to `step`, and mark this one as abandoned. MLflow's API can't delete a point."""
        from mlflow.entities import Param

        client = self.client
        run = self.read()
        info = run.info
        tags = {key: value for key, value in run.data.tags.items() if key not in (KEY_TAG, TABLES_TAG)}
        new = RunRecord(client, client.create_run(info.experiment_id, info.start_time, tags, info.run_name).info.run_id)
        history = (point for key in run.data.metrics for point in client.get_metric_history(self.run_id, key))
        params = [Param(*pair) for pair in run.data.params.items()]
        client.log_batch(new.run_id, [point for point in history if point.step <= step], params)
        new.set_tags({KEY_TAG: run.data.tags.get(KEY_TAG, "")})
        self.set_tags({SUCCESSOR_TAG: new.run_id, KEY_TAG: "", "group": ""})
        self.describe(f"Its steps after {step} were abandoned. It goes on as the run {new.run_id}.")
        client.update_run(self.run_id, name=f"abandoned {info.run_name}"[:240])
        self.set_status("abandoned", info.end_time)
        return new


def valid_key(key: str) -> str:
    """Adapt a key to MLflow, which takes few characters, and only what would be a plain relative path."""
    parts = re.sub(r"[^\w./ :-]", "_", key)[:LONGEST_KEY].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)


def _valid_text(text: str) -> str:
    return text[:LONGEST_VALUE].encode(errors="replace").decode().replace("\0", " ")


def _valid_pairs(values: Mapping[str, str]) -> dict[str, str]:
    return {valid_key(key): _valid_text(value) for key, value in values.items()}
