"""A sweep's answer on one page: the scores, the curves overlaid, and the effect of each key."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from runner.store.results import Points, read_curves
from runner.sweeps.ranking import Outcome, Ranking, mean_and_deviation
from runner.tracking.description import short_key
from runner.tracking.figures import figure_svg
from runner.tracking.pages import Picture, Section, number_text, page

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_COLOURED = 10
MOST_CURVES = 100
MOST_PLOTTED = 30
MOST_TICKS = 8  # a key with more values, all numbers, gets a scale
LONGEST_LABEL = 70
HELD_OUT = ("valid", "test")


def report_page(name: str, outcomes: Sequence[Outcome], ranking: Ranking) -> bytes:
    scored = [outcome for row in ranking.rows for outcome in ranking.members[row.config]]
    sections = [_scores(ranking)]
    if ranking.importances:
        drawn = figure_svg(partial(_draw_importances, importances=ranking.importances))
        text = "Each key's share in explaining the order of the configurations, pruned and failed ones included."
        sections.append(Section("Which keys mattered", text, picture=Picture(drawn)))
    pruned = [outcome for outcome in outcomes if outcome.result.status == "pruned"]
    shown = [*scored, *pruned][:MOST_CURVES]
    curves = [(outcome.group, curve) for outcome in shown if (curve := read_curves(outcome.folder))]
    if curves:
        drawn = figure_svg(partial(_draw_curves, curves=curves, metric=ranking.metric))
        sections.append(
            Section("Curves", "One line for each job. The legend has the best first.", picture=Picture(drawn))
        )
    keys = dict.fromkeys(key for outcome in scored for key in outcome.swept)
    if varied := [key for key in keys if len({outcome.swept.get(key) for outcome in scored}) > 1]:
        drawn = figure_svg(partial(_draw_effects, keys=varied, outcomes=scored, metric=ranking.metric))
        text = "A dot is a job that finished. The line joins the means of the jobs that share a value."
        sections.append(Section("The effect of each key", text, picture=Picture(drawn)))
    if others := [[o.name, o.result.status, o.result.error or ""] for o in outcomes if o.result.status != "finished"]:
        sections.append(Section("Jobs that didn't finish", "", ["job", "status", "cause"], others))
    return page(f"Sweep {name}", [*sections, _every_score(ranking)])


def _scores(ranking: Ranking) -> Section:
    if not ranking.rows:
        return Section("Scores", f"No job has a {ranking.metric}.")
    keys = list(dict.fromkeys([ranking.metric, f"test/{ranking.metric.partition('/')[2]}"]))
    rows = [
        [place if ranking.chooses else "-", row.config, row.runs, *_spreads(ranking.members[row.config], keys)]
        for place, row in enumerate(ranking.rows, 1)
    ]
    verdict = f"The winner is {ranking.rows[0].config}, chosen on {ranking.metric} alone."
    if not ranking.chooses:
        verdict = "There is no winner, as only validation scores may choose one."
    text = f"{verdict} Each score is the mean and deviation over seeds and folds."
    return Section("Scores", text, ["rank", "config", "runs", *keys], rows)


def _every_score(ranking: Ranking) -> Section:
    rows = []
    for row in ranking.rows:
        members = ranking.members[row.config]
        found = (key.partition("/") for member in members for key in member.result.metrics)
        for name in dict.fromkeys(name for split, _, name in found if split in HELD_OUT):
            rows.append([row.config, name, *_spreads(members, [f"{split}/{name}" for split in HELD_OUT])])
    return Section("Every score" if rows else "", "", ["config", "metric", *HELD_OUT], rows)


def _spreads(members: list[Outcome], keys: list[str]) -> list[str]:
    return [_spread(*mean_and_deviation(members, key)) for key in keys]


def _spread(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return "-"
    return number_text(mean) + ("" if deviation is None else f"\xa0±\xa0{number_text(float(f'{deviation:.2g}'))}")


def _draw_importances(figure: Figure, importances: dict[str, float]) -> None:
    figure.set_size_inches(5, 0.5 + 0.3 * len(importances))
    axes = figure.subplots()
    bars = axes.barh(range(len(importances)), list(importances.values()), tick_label=list(map(short_key, importances)))
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.set(xlim=(0, 1.1), xticks=[])
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _draw_curves(figure: Figure, curves: list[tuple[str, Points]], metric: str) -> None:
    groups = list(dict.fromkeys(group for group, _ in curves))[:MOST_COLOURED]
    figure.set_size_inches(10, 3.4)
    lines = {}
    for axes, key in zip(figure.subplots(1, 2), ("train/loss", metric), strict=True):
        for group, curve in reversed(curves):
            steps, values = zip(*curve.get(key) or [[math.nan, math.nan]], strict=True)
            colour = f"C{groups.index(group)}" if group in groups else "0.8"
            (lines[group],) = axes.plot(steps, values, color=colour, lw=1, marker="." if len(steps) < 20 else "")
        _scale(axes, "y", [value for _, curve in curves for _, value in curve.get(key, [])])
        axes.set(title=key, xlabel="step")
        axes.grid(alpha=0.3)
    names = [group[:LONGEST_LABEL] for group in groups]
    figure.legend([lines[group] for group in groups], names, loc="upper center", bbox_to_anchor=(0.5, -0.03), ncols=2)


def _draw_effects(figure: Figure, keys: list[str], outcomes: list[Outcome], metric: str) -> None:
    columns = min(len(keys), 3)
    rows = math.ceil(len(keys) / columns)
    figure.set_size_inches(3.6 * columns, 3.2 * rows)
    figure.subplots_adjust(hspace=0.5, wspace=0.3)
    for place, key in enumerate(keys):
        scores: dict[str, list[float]] = {}
        for outcome in outcomes:
            scores.setdefault(outcome.swept.get(key, ""), []).append(outcome.result.metrics[metric])
        axes = figure.add_subplot(rows, columns, place + 1)
        try:
            places = {text: float(text) for text in sorted(scores, key=float)}
        except ValueError:
            places = {}
        if len(places) > MOST_TICKS:
            _scale(axes, "x", list(places.values()))
        else:
            places = {text: float(number) for number, text in enumerate(places or sorted(scores))}
            axes.set_xticks(list(places.values()), [text[:20] for text in places], rotation=30 * (len(places) > 4))
        for text, x in places.items():
            axes.plot([x] * len(scores[text]), scores[text], ".", color="0.5")
        axes.plot(list(places.values()), [statistics.fmean(scores[text]) for text in places], "_-", color="C0")
        axes.set(xlabel=short_key(key), ylabel=metric if place % columns == 0 else "")
        axes.grid(alpha=0.3)


def _scale(axes: Axes, which: str, values: list[float]) -> None:
    """Logarithmic where the values span orders of magnitude, so that one large one doesn't flatten the rest."""
    if (known := [value for value in values if value is not None]) and 0 < min(known) < max(known) / 30:
        axes.set(**{f"{which}scale": "log"})
        getattr(axes, f"{which}axis").set_major_formatter("{x:g}")
        getattr(axes, f"{which}axis").set_minor_formatter("")


def draw_ranking(figure: Figure, ranking: Ranking) -> None:
    shown = ranking.rows[:MOST_PLOTTED]
    figure.set_size_inches(6, 1 + 0.35 * len(shown))
    axes = figure.subplots()
    for place, row in enumerate(shown):
        axes.errorbar(row.mean, place, xerr=row.deviation, fmt="o", color="tab:blue", capsize=4)
        axes.plot(row.scores, [place] * row.runs, "|", color="0.4")
    axes.set_yticks(range(len(shown)), [row.config[:100] for row in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlabel(f"{ranking.metric}: mean, deviation and single runs")
    axes.set_title("Best first" if shown == ranking.rows else f"The best {len(shown)} of {len(ranking.rows)}")
    axes.grid(axis="x", alpha=0.3)
