"""The end of a sweep: a ranked table and a plot, on the terminal, in its folder and in MLflow."""

import csv
import io
import math
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ops.base.atomic import replacing
from runner.base.console import say
from runner.config.schema import Config
from runner.store.results import Result
from runner.sweeps.plan import Record
from runner.tracking.tracker import Tracker
from runner.training.config import higher_is_better

MOST_PLOTTED = 30


@dataclass
class Outcome:
    name: str
    group: str
    folder: Path
    result: Result
    swept: dict[str, str] = field(default_factory=dict)


@dataclass
class Row:
    config: str
    runs: int
    mean: float
    deviation: float | None  # of the sample, so one run has none
    failed: int
    scores: list[float]
    best_folder: str


def score(result: Result, monitor: str) -> float | None:
    """Always from validation: choosing by the test split would spoil it."""
    value = result.objective if result.objective is not None else result.metrics.get(f"valid/{monitor}")
    return value if result.status == "finished" and value is not None and math.isfinite(value) else None


def rank(outcomes: list[Outcome], monitor: str) -> list[Row]:
    sign = -1 if higher_is_better(monitor) else 1
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.group, []).append(outcome)
    rows = []
    for group, members in groups.items():
        scored = [(value, m.folder) for m in members if (value := score(m.result, monitor)) is not None]
        if values := [value for value, _ in scored]:
            deviation = statistics.stdev(values) if len(values) > 1 else None
            best = min(scored, key=lambda pair: sign * pair[0])[1]
            failed = sum(member.result.status == "failed" for member in members)
            rows.append(Row(group, len(values), statistics.fmean(values), deviation, failed, values, str(best)))
    return sorted(rows, key=lambda row: sign * row.mean)


def summarise(outcomes: list[Outcome], config: Config, folder: Path, record: Record) -> list[Row]:
    metric = f"valid/{config.trainer.monitor}"
    rows = rank(outcomes, config.trainer.monitor)
    failures = [outcome for outcome in outcomes if outcome.result.status == "failed"]
    record.ranking = [asdict(row) for row in rows]
    record.failures = [{"job": f.name, "folder": str(f.folder), "error": f.result.error} for f in failures]
    record.save(folder)

    finished = sum(outcome.result.status == "finished" for outcome in outcomes)
    lines = [f"Sweep {record.name}: {finished} of {len(outcomes)} jobs finished, {len(failures)} failed.", ""]
    if rows:
        lines.append(f"rank  {metric:>14}  deviation  runs  config")
    elif finished:
        lines.append(f"No job has a {metric}, so there is no ranking.")
    for number, row in enumerate(rows, 1):
        deviation = "-" if row.deviation is None else f"{row.deviation:.4f}"
        failed = f"  ({row.failed} more failed)" if row.failed else ""
        lines.append(f"{number:>4}  {row.mean:>14.4f}  {deviation:>9}  {row.runs:>4}  {row.config}{failed}")
    lines += [f"Failed: {failure.name}: {failure.result.error}" for failure in failures]
    say("\n" + "\n".join(lines))

    columns = ["rank", "config", f"mean {metric}", "deviation", "runs", "failed", "error"]
    table: list[list[object]] = [
        [number, row.config, row.mean, row.deviation, row.runs, row.failed, None] for number, row in enumerate(rows, 1)
    ]
    table += [[None, failure.name, None, None, 0, 1, failure.result.error] for failure in failures]
    # Started first, so that MLflow loads while the plot is drawn.
    tags = {"sweep": record.name, "summary": "true"}
    tracker = Tracker.start(config.tracking, folder, f"{record.name} summary", config.name, record.run_id, tags)
    files = {"ranking.csv": _csv([list(columns), *table])} | ({"ranking.png": _plot(rows, metric)} if rows else {})
    for name, data in files.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(data)
        tracker.bytes(name, data)
    tracker.table("ranking", columns, table)
    tracker.finish("finished" if finished else "failed")
    record.run_id = tracker.run_id or record.run_id
    record.save(folder)
    if tracker.link:
        say(f"\nCompare the runs: {tracker.link}")
    return rows


def _csv(table: list[list[object]]) -> bytes:
    def as_text(cell: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in table)
    return text.getvalue().encode("utf-8-sig", "replace")


def _plot(rows: list[Row], metric: str) -> bytes:
    import warnings

    from matplotlib.figure import Figure

    shown = rows[:MOST_PLOTTED]
    figure = Figure(figsize=(6, 1 + 0.35 * len(shown)))
    axes = figure.subplots()
    for place, row in enumerate(shown):
        axes.errorbar(row.mean, place, xerr=row.deviation, fmt="o", color="tab:blue", capsize=4)
        axes.plot(row.scores, [place] * row.runs, "|", color="0.4")
    axes.set_yticks(range(len(shown)), [row.config[:100] for row in shown], parse_math=False)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlabel(f"{metric}: mean, deviation and single runs", parse_math=False)
    axes.set_title("Best first" if shown == rows else f"The best {len(shown)} of {len(rows)}")
    axes.grid(axis="x", alpha=0.3)
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the font may lack a name's script
        figure.savefig(picture, format="png", dpi=110, bbox_inches="tight")
    return picture.getvalue()
