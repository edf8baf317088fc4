import numpy as np
import pytest

from ops.plan.structure import EXAMPLE, Shape
from runner.inference.metrics import METRICS, spans
from runner.inference.metrics.base import Scored, Target
from runner.inference.reviews.review import Review
from runner.inference.scorecard import _Tally

LABELS = ["O", "B-x", "I-x", "B-y", "I-y", "E-x", "S-x"]


def plain_spans(sentences):
    """One word at a time, by conlleval's rules."""
    spans = set()
    for number, tags in enumerate(sentences):
        start = None
        for at, (before, tag) in enumerate(zip(["O", *tags], [*tags, "O"], strict=True)):
            if start is not None and (tag[0] in "OBS" or before[0] in "ES" or tag[2:] != before[2:]):
                spans.add((number, start, at, before[2:]))
                start = None
            if start is None and tag != "O":
                start = at
    return spans


def f1(predicted, target):
    ids = [np.array([LABELS.index(tag) for tags in side for tag in tags]) for side in (predicted, target)]
    starts = np.concatenate([np.arange(len(tags)) == 0 for tags in target])
    return spans.span_f1(*ids, starts, LABELS)


@pytest.mark.parametrize(
    ("predicted", "target", "expected"),
    [
        ("B-x I-x O", "B-x I-x O", 1),
        ("B-x O O", "B-x I-x O", 0),
        ("I-x I-x O", "B-x I-x O", 1),
        ("B-x B-x O B-y", "B-x I-x O B-y", 2 / 5),
        ("B-x I-y", "B-x B-y", 1),
        ("B-x|I-x", "B-x|B-x", 1),
        ("O O", "O O", 0),
    ],
)
def test_span_f1_on_worked_cases(predicted, target, expected):
    sentences = [[part.split() for part in side.split("|")] for side in (predicted, target)]
    assert f1(*sentences) == pytest.approx(expected)


def test_span_f1_agrees_with_counting_one_word_at_a_time():
    random = np.random.default_rng(0)
    for _ in range(100):
        target = [random.choice(LABELS, random.integers(1, 7)).tolist() for _ in range(5)]
        predicted = [[tag if random.random() < 0.7 else str(random.choice(LABELS)) for tag in tags] for tags in target]
        found, wanted = plain_spans(predicted), plain_spans(target)
        assert f1(predicted, target) == pytest.approx(2 * len(found & wanted) / (len(found) + len(wanted)))


@pytest.mark.parametrize("letters", ["BIES", "BMES", "BILU", "BMEW"])
def test_every_scheme_marks_the_same_spans(letters):
    labels = ["O", *(f"{letter}-x" for letter in letters)]
    predicted, target = np.array([1, 2, 3, 4, 4, 0, 1, 3]), np.array([1, 2, 3, 1, 3, 0, 1, 3])
    assert spans.marks_spans(labels)
    assert spans.span_f1(predicted, target, np.arange(8) == 0, labels) == pytest.approx(2 * 2 / (4 + 3))


def test_only_tags_of_spans_mark_spans():
    assert all(map(spans.marks_spans, [["O", "B-city", "I-city"], ["O", "B", "I"], list("BMES"), ["O", "U-x"]]))
    assert not any(map(spans.marks_spans, [["O"], ["INTJ", "NOUN", "B-x"], ["S", "M", "L"]]))


def batches(target, predicted, probabilities=None):
    """Uneven, and out of order."""
    for rows in np.split(np.random.default_rng(0).permutation(len(target)), [1, 50, 57]):
        yield Scored(rows, target[rows], predicted[rows], None if probabilities is None else probabilities[rows])


def score(name, target, *arrays):
    tally = _Tally(METRICS[name](target))
    for batch in batches(*arrays):
        tally.add(batch)
    return tally.score()


def classes(count):
    random = np.random.default_rng(count)
    target = random.integers(count, size=200)
    scores = random.integers(1, 4, (200, count)) + np.eye(count)[target]  # with many ties
    kind = Target("classes", Shape(EXAMPLE, classes=count), None, [f"$\\{at}$" for at in range(count)])
    return kind, target, scores.argmax(1), scores / scores.sum(1, keepdims=True)


@pytest.mark.parametrize("count", [2, 4])
def test_scores_of_classes_agree_with_scikit_learn(count):
    from sklearn import metrics

    _, target, predicted, chances = case = classes(count)
    ranked = (target, chances[:, 1]) if count == 2 else (np.eye(count)[target], chances)
    assert score("accuracy", *case) == pytest.approx(metrics.accuracy_score(target, predicted))
    assert score("macro_f1", *case) == pytest.approx(metrics.f1_score(target, predicted, average="macro"))
    assert score("auc", *case) == pytest.approx(metrics.roc_auc_score(*ranked))
    assert score("average_precision", *case) == pytest.approx(metrics.average_precision_score(*ranked))
    assert score("auc", case[0], 0 * target, predicted, chances) is None


def test_flags_are_scored_by_column():
    from sklearn import metrics

    random = np.random.default_rng(0)
    target, chances = random.integers(2, size=(200, 3)).astype(float), random.random((200, 3))
    case = Target("flags", Shape(EXAMPLE, (3,)), None), target, chances.round(), chances
    assert score("accuracy", *case) == pytest.approx((target == chances.round()).mean())
    assert score("macro_f1", *case) == pytest.approx(metrics.f1_score(target, chances.round(), average="macro"))
    assert score("auc", *case) == pytest.approx(metrics.roc_auc_score(target, chances))


def test_scores_of_numbers_agree_with_scikit_learn_far_from_zero():
    from sklearn import metrics

    target, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    predicted = target + noise
    case = Target("numbers", Shape(EXAMPLE, (1,)), None), target + 1e9, predicted + 1e9
    assert score("mae", *case) == pytest.approx(metrics.mean_absolute_error(target, predicted))
    assert score("rmse", *case) ** 2 == pytest.approx(metrics.mean_squared_error(target, predicted))
    assert score("r2", *case) == pytest.approx(metrics.r2_score(target, predicted), abs=1e-6)
    assert score("pearson", *case) == pytest.approx(np.corrcoef(target.T, predicted.T)[0, 1])
    assert score("pearson", case[0], target, np.ones((200, 1))) == 0


def reviewed(target, *arrays):
    review = Review(target)
    for batch in batches(*arrays):
        review.add(batch)
    return review


def test_a_review_has_confusions_worst_errors_and_plots():
    from matplotlib.figure import Figure
    from sklearn.metrics import confusion_matrix

    _, target, predicted, _ = case = classes(4)
    of_classes, values = reviewed(*case), np.arange(200.0)[:, None]
    of_numbers = reviewed(Target("numbers", Shape(EXAMPLE, (1,)), None), values, 2 * values)
    assert (of_classes.confusion() == confusion_matrix(target, predicted)).all() and of_numbers.confusion() is None
    assert of_numbers.worst(1) == [(199, 199, 398, 199)]
    plots = dict([*of_classes.figures(), *of_numbers.figures()])
    assert list(plots) == ["roc", "precision_recall", "residuals"]
    for draw in plots.values():
        draw(figure := Figure())
        figure.draw_without_rendering()  # fails if a label is read as mathematics
