"""The end of a sweep: a ranked table and a report, on the terminal, in its folder and in MLflow."""

import csv
import io
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ops.base.atomic import replacing
from runner.base.console import say
from runner.base.paths import shown
from runner.config.schema import Config
from runner.formats.writing import spreadsheet_text
from runner.sweeps.plan import Record
from runner.sweeps.ranking import Outcome, Ranking, Row, mean_and_deviation
from runner.sweeps.report import draw_ranking, report_page
from runner.tracking.description import short_key
from runner.tracking.figures import figure_png
from runner.tracking.journal import Receipt, receipt_path
from runner.tracking.links import RunsView, best_key, monitor_tag
from runner.tracking.tracker import Tracker

REPORT = "report.html"


def summarise(outcomes: list[Outcome], config: Config, folder: Path, record: Record) -> list[Row]:
    """Returns the ranking, which is empty unless validation scores made it."""
    ranking = Ranking(outcomes, config.trainer.monitor)
    ranked = ranking.rows if ranking.chooses else []
    failures = [outcome for outcome in outcomes if outcome.result.status == "failed"]
    earlier_winner = record.ranking[0]["config"] if record.ranking else None
    record.ranking = [asdict(row) for row in ranked]
    record.failures = [{"job": f.name, "folder": str(f.folder), "error": f.result.error} for f in failures]
    record.save(folder)
    finished = sum(outcome.result.status == "finished" for outcome in outcomes)
    pruned = sum(outcome.result.status == "pruned" for outcome in outcomes)
    counts = f"{finished} of {len(outcomes)} jobs finished, {f'{pruned} were pruned, ' * bool(pruned)}"
    say(f"\nSweep {record.name}: {counts}{len(failures)} failed.\n")
    if finished:
        _print(ranking)
    for failure in failures:
        say(f"Failed: {failure.name}: {failure.result.error}")

    # Started first, so that MLflow loads while the plots are drawn.
    name = f"{record.name} summary"
    tags = {"sweep": record.name, "summary": "true"}
    if record.run_id and ranked and earlier_winner not in (None, ranked[0].config):
        # It has the earlier winner's parameters, which MLflow can't change.
        gone = {"sweep": "", "summary": "outdated"}
        Tracker.start(config.tracking, folder, name, config.name, run_id=record.run_id, tags=gone).finish("abandoned")
        record.run_id = None if config.tracking.enabled else record.run_id
    tracker = Tracker.start(config.tracking, folder, name, config.name, run_id=record.run_id, tags=tags)
    if ranked:  # it leads the sweep's table, and a run with no parameters would spoil a comparison of them all
        tracker.copy_params(Path(ranked[0].best_folder))
        tracker.metrics({best_key(ranking.metric): ranked[0].mean}, len(outcomes))
    columns, table = _table(ranking, failures)
    files = {"ranking.csv": _csv([list(columns), *table]), REPORT: report_page(record.name, outcomes, ranking)}
    if ranked:
        files["ranking.png"] = figure_png(partial(draw_ranking, ranking=ranking))
    for name, data in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(data)
        tracker.file(folder / name, name)
    tracker.table("ranking", columns, table)
    tracker.view(_view(outcomes, config, ranking, record.name, None))
    tracker.finish(*(("finished", None) if finished else ("failed", "none of its jobs finished.")))
    record.run_id = tracker.run_id or record.run_id
    record.save(folder)
    say(f"\nThe report is {shown(folder / REPORT)}")
    if link := tracker.link(_view(outcomes, config, ranking, record.name, tracker.experiment_id)):
        say(f"Compare the runs: {link}")
    return ranked


def _print(ranking: Ranking) -> None:
    if not ranking.rows:
        return say(f"No job has a {ranking.metric}, so there is no ranking.")
    say(f"rank  {ranking.metric:>14}  deviation  runs  config")
    for number, row in enumerate(ranking.rows, 1):
        deviation = "-" if row.deviation is None else f"{row.deviation:.4f}"
        failed = f"  ({row.failed} more failed)" if row.failed else ""
        place = number if ranking.chooses else "-"
        say(f"{place:>4}  {row.mean:>14.4f}  {deviation:>9}  {row.runs:>4}  {row.config}{failed}")
    if not ranking.chooses:
        say("These are not validation scores, so they choose no winner.")
    if ranking.importances:
        importances = ", ".join(f"{short_key(key)} {value:.0%}" for key, value in ranking.importances.items())
        say(f"\nWhat mattered: {importances}")


def _table(ranking: Ranking, failures: list[Outcome]) -> tuple[list[str], list[list[object]]]:
    """Return the columns and rows of ranking.csv."""
    columns = ["rank", "config", f"mean {ranking.metric}", "deviation", "runs", "failed", "error"]
    columns += [f"{figure} {metric}" for metric in ranking.test_metrics for figure in ("mean", "deviation")]
    rows: list[list[object]] = []
    for number, row in enumerate(ranking.rows, 1):
        rows.append(
            [number if ranking.chooses else None, row.config, row.mean, row.deviation, row.runs, row.failed, None]
        )
        for metric in ranking.test_metrics:
            rows[-1] += mean_and_deviation(ranking.members[row.config], metric)
    rows += [[None, failure.name, None, None, 0, 1, failure.result.error] for failure in failures]
    return columns, [row + [None] * (len(columns) - len(row)) for row in rows]


def _view(outcomes: list[Outcome], config: Config, ranking: Ranking, sweep: str, experiment: str | None) -> RunsView:
    receipts = (Receipt.load(receipt_path(outcome.folder, config.tracking.address)) for outcome in outcomes)
    # The first is the one that holds the view.
    experiments = list(dict.fromkeys(filter(None, [experiment, *(receipt.experiment_id for receipt in receipts)])))
    keys = list(dict.fromkeys(key for outcome in outcomes for key in outcome.swept))
    return RunsView(
        experiments, keys, monitor_tag(ranking.metric, ranking.maximise) if ranking.chooses else None, sweep
    )


def _csv(table: list[list[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in table)
    return text.getvalue().encode("utf-8-sig", "replace")
