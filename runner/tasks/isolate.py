"""Test nodes on their own.

node=PATH           a node or block of the model; by default, all
isolate.inputs=     captured takes them from the first batch
+isolation=NAME     an isolation config; or isolation_file=FILE
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, RunError
from runner.base.console import print_table, say, show_compiling
from runner.base.options import join
from runner.base.paths import group_folders
from runner.config.task import Task
from runner.isolation.capture import capture
from runner.isolation.case import Case, generate, weights_of
from runner.isolation.checks import Report, check
from runner.isolation.config import IsolateConfig
from runner.isolation.reading import load_case, read_case
from runner.isolation.report import COLUMNS, table_rows
from runner.isolation.writing import write_case
from runner.jobs.job import Job
from runner.jobs.models import chosen_checkpoint, first_batch, model_and_data, trained_model
from runner.store.results import Result
from runner.tracking.tracker import Tracker


@dataclass(frozen=True)
class Options:
    isolation: dict[str, Any] | None = None
    isolation_file: str | None = None
    isolate: IsolateConfig = field(default_factory=IsolateConfig)


def run(job: Job, result: Result) -> None:
    config = job.config
    show_compiling()
    cases = list(_cases(job))
    name = job.run_name or f"isolate {cases[0].node.path if len(cases) == 1 else config.node or 'all'}"
    tracker = Tracker.start(
        config.tracking, job.folder, name, config.name, tags={"task": "isolate", "sweep": job.sweep}
    )
    try:
        tracker.provenance(job.command, None)
        reports = [check(case, config.threads, config.seed) for case in cases]
        _publish(reports, tracker, result)
        _save_failures(job, cases, reports, tracker)
    except BaseException as error:
        tracker.finish("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        raise
    else:
        tracker.finish("finished")
    finally:
        result.run_id = tracker.run_id
    say("The node passed." if len(reports) == 1 else f"All {len(reports)} nodes passed.")


def _cases(job: Job) -> Iterator[Case]:
    config, options = job.config, job.config.options
    if sum(map(bool, (options.isolation, options.isolation_file, config.node))) > 1:
        raise InputError("+isolation=, isolation_file= and node= each choose what to check. Give only one.")
    if options.isolation_file:
        yield load_case(Path(options.isolation_file).absolute(), config.seed)
    elif options.isolation:
        try:
            yield read_case(options.isolation, group_folders("isolation"), config.seed)
        except InputError as error:
            raise InputError(error.message, join("isolation", error.key)) from None
    else:
        captured = options.isolate.inputs == "captured"
        if (checkpoint := chosen_checkpoint(job)) and not captured:
            model = trained_model(config, checkpoint)
        else:  # a fresh model reads its data even so, since the vocabularies give it its sizes
            model, dataset = model_and_data(config, checkpoint)
        nodes = model.graph.under(config.node, "node") if config.node else list(model.graph.nodes.values())
        if captured:
            for case in capture(
                model.graph, model.parameters, first_batch(config, model, dataset), [node.path for node in nodes]
            ):
                yield replace(case, expected=None)  # it is the reference's output, which has a check of its own
        else:
            yield from (generate(node, weights_of(node, model.parameters), config.seed) for node in nodes)


def _publish(reports: list[Report], tracker: Tracker, result: Result) -> None:
    print_table(COLUMNS, table_rows(reports))
    say("Each figure is the worst error, as a share of the largest value. A dash: not checked.")
    result.metrics["isolate/nodes"] = len(reports)
    result.metrics["isolate/failed"] = sum(bool(report.failures) for report in reports)
    for report in reports:
        for name, finding in report.findings.items():
            if finding.error is not None and math.isfinite(finding.error):
                result.metrics[f"isolate/{name}"] = max(finding.error, result.metrics.get(f"isolate/{name}", 0))
    tracker.table("isolation", COLUMNS, table_rows(reports))
    tracker.metrics(result.metrics, 0)


def _save_failures(job: Job, cases: list[Case], reports: list[Report], tracker: Tracker) -> None:
    """Raises if there are any, with a config that repeats each."""
    failures = [failure for report in reports for failure in report.failures]
    if not failures:
        return
    if not (job.config.options.isolation or job.config.options.isolation_file):
        folder = job.folder / "isolation"
        for case, report in zip(cases, reports, strict=True):
            if report.failures:
                write_case(case, folder)
        tracker.file(folder, "isolation")
        failures.append(f"Configs that repeat this are in {folder}.")
    tracker.text("failures.txt", "\n".join(failures))
    raise RunError("\n".join(failures))


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "node"), options=Options)
