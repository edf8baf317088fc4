"""Test nodes on their own.

node=PATH           a node or block of the model; by default, all
isolate.inputs=     captured takes them from the first batch
+isolation=NAME     an isolation config; or isolation_file=FILE
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ops.base.errors import InputError, RunError
from runner.base.console import print_table, say, show_compiling
from runner.base.options import join
from runner.base.paths import group_folders
from runner.config.task import Task
from runner.isolation.capture import capture
from runner.isolation.case import Case, generate, weights_of
from runner.isolation.checks import CHECKS, Finding, Report, check
from runner.isolation.reading import load_case, read_case
from runner.isolation.writing import write_case
from runner.jobs.job import Job
from runner.jobs.models import chosen_checkpoint, first_batch, model_and_data, trained_model
from runner.jobs.reporting.tracked import begin, origin_of, tracked
from runner.store.checkpoint import Checkpoint
from runner.store.results import Result
from runner.tracking.tracker import Tracker

COLUMNS = ("node", "op", *CHECKS)


@dataclass(frozen=True)
class IsolateConfig:
    inputs: Literal["generated", "captured"] = "generated"  # random, or what the node reads in a real batch


@dataclass(frozen=True)
class Options:
    isolation: dict[str, Any] | None = None  # an isolation config, as `+isolation=NAME` chooses
    isolation_file: str | None = None  # the file of an isolation config to replay
    isolate: IsolateConfig = field(default_factory=IsolateConfig)


def run(job: Job, result: Result) -> None:
    config = job.config
    show_compiling()
    with tracked(job, result) as tracker:
        checkpoint = None if config.options.isolation or config.options.isolation_file else chosen_checkpoint(job)
        cases = list(_cases(job, checkpoint))
        begin(job, tracker, f"isolate {cases[0].node.path if len(cases) == 1 else config.node or 'all'}")
        tracker.provenance(job.command, None)
        if checkpoint:
            tracker.source(*origin_of(job, checkpoint), checkpoint.step, scores=False)
        elif config.options.isolation_file:  # a run writes these into its folder isolation/
            tracker.source(Path(config.options.isolation_file).absolute().parent.parent, None, None)
        reports = [check(case, config.threads, config.seed) for case in cases]
        _publish(cases, reports, tracker, result)
        _save_configs(job, cases, reports, tracker)
    say("The node passed." if len(reports) == 1 else f"All {len(reports)} nodes passed.")


def _cases(job: Job, checkpoint: Checkpoint | None) -> Iterator[Case]:
    config = job.config
    options = job.config.options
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
        if checkpoint and not captured:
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


def _publish(cases: list[Case], reports: list[Report], tracker: Tracker, result: Result) -> None:
    print_table(COLUMNS, _table_rows(reports))
    say("Each figure is the worst error, as a share of the largest value. A dash: not checked.")
    result.metrics["isolate/nodes"] = len(reports)
    result.metrics["isolate/failed"] = sum(bool(report.failures) for report in reports)
    for report in reports:
        for name, finding in report.findings.items():
            if finding.error is not None and math.isfinite(finding.error):
                result.metrics[f"isolate/{name}"] = max(finding.error, result.metrics.get(f"isolate/{name}", 0))
    rows = [
        [path, op, "FAIL" if report.failures else "pass", case.tolerance.value, case.tolerance.gradient, *errors]
        for case, report, (path, op, *errors) in zip(cases, reports, _table_rows(reports), strict=True)
    ]
    tracker.table("isolation", [*COLUMNS[:2], "verdict", "tolerance", "gradient tolerance", *COLUMNS[2:]], rows)
    tracker.metrics(result.metrics, 0)


def _save_configs(job: Job, cases: list[Case], reports: list[Report], tracker: Tracker) -> None:
    """One for each node that is logged or has failed. Raises if any has."""
    folder = job.folder / "isolation"
    for case, report in zip(cases, reports, strict=True):
        if tracker.active or report.failures:
            write_case(case, folder)
    tracker.file(folder, "isolation")
    if failures := [failure for report in reports for failure in report.failures]:
        failures.append(f"Configs that repeat this are in {folder}.")
        tracker.text("failures.txt", "\n".join(failures))
        raise RunError("\n".join(failures))


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "node"), options=Options)


def _table_rows(reports: Sequence[Report]) -> list[list[str]]:
    return [[report.path, report.op, *(_cell(report.findings.get(name)) for name in CHECKS)] for report in reports]


def _cell(finding: Finding | None) -> str:
    if finding is None:
        return "-"
    if finding.error is None:
        return "ok" if finding.passed else "FAIL"
    return ("" if finding.passed else "FAIL ") + (f"{finding.error:.0e}" if finding.error else "0")
