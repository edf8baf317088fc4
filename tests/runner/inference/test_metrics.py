import numpy as np
import pytest

from runner.inference import formulas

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
    return formulas.span_f1(*ids, starts, LABELS)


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


def test_only_bio_labels_mark_spans():
    assert formulas.marks_spans(["O", "B-city", "I-city"])
    assert formulas.marks_spans(["O", "B", "I"])
    assert not formulas.marks_spans(["O"])
    assert not formulas.marks_spans(["INTJ", "NOUN", "B-x"])


def test_macro_f1_and_confusion_agree_with_scikit_learn():
    from sklearn.metrics import confusion_matrix, f1_score

    random = np.random.default_rng(0)
    predicted, target = random.choice([0, 1, 2, 5], 200), random.choice([0, 1, 2, 4], 200)
    assert formulas.macro_f1(predicted, target) == pytest.approx(f1_score(target, predicted, average="macro"))
    assert (formulas.confusion(predicted, target, 6) == confusion_matrix(target, predicted, labels=range(6))).all()


def test_pearson():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    assert formulas.pearson(x + 1e6, x + y) == pytest.approx(np.corrcoef(x, x + y)[0, 1])
    assert formulas.pearson(np.ones(50), y) == 0
