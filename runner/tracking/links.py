"""Addresses of the dashboard's runs table, set up to answer a question."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from runner.tracking.record import BEST, STATUS_TAG, valid_key

# Tags of a training run, by which `task=ui` finds its view.
MONITOR_TAG = "mlflow.treadle.monitor"  # the metric, as `min:valid/loss`
SWEPT_TAG = "mlflow.treadle.swept"  # the sweep's keys, as JSON
VIEW_TAG = "mlflow.sharedViewState."
NAME_COLUMN = "attributes.`Run Name`"


def best_key(metric: str) -> str:
    """Name the metric that holds the best value so far, by which the runs table sorts."""
    return BEST + metric


def monitor_tag(metric: str, maximise: bool) -> str:
    return f"{'max' if maximise else 'min'}:{metric}"


def sweep_filter(name: str) -> str:
    """Select a sweep's jobs, and the run that holds its report."""
    return f'tags.sweep = "{name}" and tags.`{STATUS_TAG}` != "abandoned"'


@dataclass(frozen=True)
class RunsView:
    experiment_ids: Sequence[str]
    params: Sequence[str] = ()
    monitor: str | None = None  # as `monitor_tag` gives it
    sweep: str | None = None  # only its runs, the best first

    def saved(self) -> tuple[str, str]:
        """Return the experiment's tag that holds the view. An address can't choose columns, but can name a tag."""
        direction, _, metric = (self.monitor or "").partition(":")
        score = [f"metrics.`{valid_key(best_key(metric))}`"] if metric else []
        columns = [*(f"params.`{valid_key(key)}`" for key in self.params), *score]
        state: dict[str, object] = {"selectedColumns": columns if self.sweep else [*columns, "attributes.`Dataset`"]}
        state["columnWidths"] = {NAME_COLUMN: 340 if self.sweep else 250} | {
            column: _width(column) for column in columns
        }
        state["columnOrder"] = [NAME_COLUMN, *columns]  # the widths apply only to those listed
        if self.sweep:
            state["searchFilter"] = sweep_filter(self.sweep)
            if score:
                state |= {"orderByKey": score[0], "orderByAsc": direction == "min"}
        text = json.dumps(state)
        return f"{VIEW_TAG}{hashlib.sha256(text.encode()).hexdigest()[:12]}", text

    def link(self, server: str) -> str:
        # Without workflowType, MLflow opens its pages for generative AI, which hide the runs.
        query = {"workflowType": "machine_learning"}
        if self.is_set_up:
            query["viewStateShareKey"] = self.saved()[0].removeprefix(VIEW_TAG)
        page = f"experiments/{self.experiment_ids[0]}/runs"
        if len(self.experiment_ids) > 1:
            page = "compare-experiments/s"
            query["experiments"] = json.dumps(list(self.experiment_ids))
        return f"{server.rstrip('/')}/#/{page}?{urlencode(query, quote_via=quote)}"

    @property
    def is_set_up(self) -> bool:
        return bool(self.params or self.monitor or self.sweep)


def _width(column: str) -> int:
    """Return a width in pixels that fits the column's heading."""
    return min(50 + 7 * len(column.partition("`")[2]), 220)
