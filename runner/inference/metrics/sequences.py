"""How close whole outputs are to their targets."""

import importlib.util
import re
from collections.abc import Sequence
from typing import Any

from runner.inference.metrics.base import Metric, Scored

# Scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, then Chinese and Japanese with their punctuation.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U000323af]"
)


class ExactMatch(Metric, name="exact_match"):
    kinds = ("sequences",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        return (batch.predicted == batch.target).sum(), len(batch.target)


class EditRate(Metric, name="edit_rate"):
    """The insertions, deletions and substitutions that would correct the outputs, for each token of the targets."""

    higher_is_better = False
    kinds = ("sequences",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        targets, outputs = (list(map(self.target.units, texts)) for texts in (batch.target, batch.predicted))
        return sum(map(edit_distance, targets, outputs)), sum(map(len, targets))


class _SacreBleu(Metric):
    adds_up = "join"
    kinds = ("sequences",)
    extra = "translation"

    def fits(self) -> bool:
        return importlib.util.find_spec("sacrebleu") is not None

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.target, batch.predicted


class Bleu(_SacreBleu, name="bleu"):
    """In a script with no spaces, each character is a word. Orders of n-gram that no output reaches are left out."""

    def score(self, *totals: Any) -> float:
        from sacrebleu.metrics import BLEU

        targets, outputs = ([UNSPACED.sub(r" \g<0> ", text) for text in texts] for texts in totals)
        bleu = BLEU(force=True, effective_order=True).corpus_score(outputs, [targets])
        return min(float(bleu.score) / 100, 1.0)


class Chrf(_SacreBleu, name="chrf"):
    def score(self, *totals: Any) -> float:
        from sacrebleu.metrics import CHRF

        return float(CHRF().corpus_score(list(totals[1]), [list(totals[0])]).score) / 100


def edit_distance(target: Sequence[str], output: Sequence[str]) -> int:
    if target == output:
        return 0
    above = list(range(len(output) + 1))
    for place, gold in enumerate(target, 1):
        row = [place]
        for diagonal, up, token in zip(above, above[1:], output, strict=False):
            row.append(min(diagonal + (token != gold), up + 1, row[-1] + 1))
        above = row
    return above[-1]
