"""`treadle.Run`: a finished training run, and how a notebook shows it."""

import base64
import html
import io
from dataclasses import dataclass, field
from pathlib import Path

from runner.api.model import Model
from runner.base.paths import shown
from runner.store.results import Points


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, float]  # as in result.json
    model: Model = field(repr=False)  # with the best weights
    curves: Points = field(repr=False)
    steps: int
    run_id: str | None  # in MLflow

    def _repr_html_(self) -> str:
        from pandas import Series

        scores = Series({tuple(key.split("/", 1)): value for key, value in self.metrics.items()}, dtype=float)
        table = scores.unstack(0, sort=False).to_html(na_rep="", float_format="{:.4f}".format) if self.metrics else ""
        return f"<p>{self.steps:,} steps, in <code>{html.escape(shown(self.folder))}</code></p>{table}{self._plots()}"

    def _plots(self) -> str:
        from matplotlib.figure import Figure

        names = list(dict.fromkeys(key.partition("/")[2] for key in self.curves))
        if not names:
            return ""
        figure = Figure((4 * len(names), 2.8), layout="constrained")
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            for colour, split in enumerate(("train", "valid")):
                if points := self.curves.get(f"{split}/{name}"):
                    axes.plot(
                        *zip(*points, strict=True), f"C{colour}" + ("o-" if len(points) < 3 else "-"), label=split
                    )
            axes.set_xlabel("step")
            axes.set_title(name, parse_math=False)
            axes.legend()
        figure.savefig(content := io.BytesIO(), format="png")
        return (
            f'<img alt="Training curves" src="data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}">'
        )
