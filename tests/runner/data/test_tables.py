import csv
import json
import random

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.predictions import Prediction
from tests.runner.data.samples import config_of, decoded, load_file, put, read_input, records, write

VISITS = [(f"p{i % 30}", i % 30 + i // 30 * 2, i % 2) for i in range(150)]
LONG = (
    "who,day,x,label\nb,2024-01-03,30,\na,2024-01-02,2,yes\nb,2024-01-01,10,no\na,2024-01-01,1,yes\nb,2024-01-02,20,\n"
)
SERIES = {"series": "who", "time": "day"}


def held(tmp_path, **options):
    """By split, the visits in it."""
    visits = random.Random(0).sample(VISITS, len(VISITS))
    content = "who,day,x,label\n" + "".join(f"{who},{day},0.5,{label}\n" for who, day, label in visits)
    dataset = load_file(
        tmp_path / "a.csv", content, "tabular", **{"valid_fraction": 0.2, "test_fraction": 0.2} | options
    )
    assert "group" not in options or "who" not in dataset.schema.fields["features"].columns
    return [[visits[line - 2] for line in split.lines] for split in dataset.splits.values()]


@pytest.mark.parametrize("options", [{"group": "who"}, {"time": "day"}, {"group": "who", "time": "day"}])
def test_no_group_and_no_future_leaks_into_training(tmp_path, options):
    train, valid, test = held(tmp_path, **options)
    assert 24 <= len(test) <= 36 and valid
    assert len(train + valid + test) == len(VISITS) or len(options) == 2
    for earlier, later in ((train, valid), (train, test), (valid, test)):
        assert "group" not in options or not {row[0] for row in earlier} & {row[0] for row in later}
        assert "time" not in options or max(row[1] for row in earlier) < min(row[1] for row in later)


def test_folds_of_groups_validate_each_group_once(tmp_path):
    folds = [held(tmp_path, group="who", folds=3, fold=fold, test_fraction=0)[1] for fold in range(3)]
    assert sorted(sum(folds, [])) == sorted(VISITS) and sum(len({row[0] for row in fold}) for fold in folds) == 30


def test_a_long_table_becomes_a_sequence_for_each_series(tmp_path):
    dataset = load_file(tmp_path / "a.csv", LONG, "long_table", **SERIES)
    assert decoded(dataset, "label") == ["no", "yes"]
    assert np.argsort([step[-1] for run in decoded(dataset, "steps") for step in run]).tolist() == [3, 4, 0, 1, 2]
    encoded, results = read_input(config_of("long_table", **SERIES), dataset.schema, tmp_path / "a.csv", ["label"])
    found = records(results({"loss": Prediction("label", np.array([1, 0]))}))
    assert found == [{"line": 4, "who": "b", "label": "yes"}, {"line": 5, "who": "a", "label": "no"}]


def test_labels_that_change_within_a_series_are_an_error_or_one_for_each_step(tmp_path):
    content, each_step = LONG.replace("30,", "30,yes"), {"label": {"of": "steps"}}
    with pytest.raises(InputError, match=r"lines 4 and 2 are of one series.*data.fields.label.of=steps"):
        load_file(tmp_path / "a.csv", content, "long_table", **SERIES)
    dataset = load_file(tmp_path / "a.csv", content, "long_table", each_step, **SERIES)
    assert decoded(dataset, "label") == [["no", -1, "yes"], ["yes", "yes"]]
    encoded, results = read_input(
        config_of("long_table", each_step, **SERIES), dataset.schema, tmp_path / "a.csv", ["label"]
    )
    write(tmp_path / "o.csv", results({"loss": Prediction("label", np.arange(5) % 2)}))
    assert (tmp_path / "o.csv").read_text().split()[:3] == [
        "line,who,position,day,label",
        "4,b,1,2024-01-01,no",
        "4,b,2,2024-01-02,yes",
    ]


@pytest.mark.parametrize("classes", [3, 1500])
def test_a_row_with_no_example_keeps_its_place_and_very_many_classes_are_not_all_listed(tmp_path, classes):
    import pyarrow.parquet

    content = "text,label\n" + "".join(f"w{i},{i}\n" for i in range(classes))
    schema = load_file(tmp_path / "a.csv", content, "table").schema
    path = put(tmp_path / "b.csv", "id,text\n" + "".join(f"{i},{f'w{i % 3}' * (i != 7)}\n" for i in range(40)))
    encoded, results = read_input(config_of("table"), schema, path, ["label"])
    ids = np.array([int(word[1:]) for word in encoded.spelling["text"].texts()])
    found = results({"loss": Prediction("label", ids, np.eye(3, classes, dtype=np.float32)[ids])})
    write(tmp_path / "o.parquet", found)
    rows = pyarrow.parquet.read_table(tmp_path / "o.parquet").to_pylist()
    assert [(row["label"], row["label_probability"]) for row in rows] == [
        (str(i % 3), 1) if i != 7 else (None, None) for i in range(40)
    ]
    assert len(rows[0]) == (8 if classes == 3 else 6)
    assert len(records(found)[0]["label_probabilities"]) == min(classes, 10)


@pytest.mark.parametrize(
    ("label", "metric", "least"),
    [
        (lambda x, k: ["no", "yes"][(x > 0) != (k == "p")], "auc", 0.9),
        (lambda x, k: f"${100 + 50 * x + 80 * (k == 'p'):.2f}", "r2", 0.7),
        (lambda x, k: f"{k};high" if x > 0 else k, "auc", 0.9),
    ],
    ids=["class", "number", "labels"],
)
def test_tabular_learns_a_target_of_any_kind_and_predicts_every_row(run_cli, tmp_path, label, metric, least):
    rng = random.Random(0)
    rows = [(rng.gauss(0, 1), rng.choice("pq")) for _ in range(400)]
    content = "".join(f"c{i},{x if i % 40 else ''},{k},{label(x, k)}\n" for i, (x, k) in enumerate(rows))
    put(tmp_path / "a.csv", "id,x,kind,y\n" + content)
    common = ["tracking.enabled=false", "threads=1"]
    weights = ["model.nodes.loss.class_weights=balanced"] * (label(0, "p") == "yes")
    outcome = run_cli(
        "+experiment=tabular",
        "data.train=a.csv",
        "data.label=y",
        "trainer.epochs=25",
        "trainer.members=2",
        "hydra.run.dir=m",
        *weights,
        *common,
    )
    assert outcome.status == 0, outcome.output
    assert json.loads((tmp_path / "m/result.json").read_text())["metrics"][f"valid/{metric}"] > least
    put(tmp_path / "b.csv", "kind,x\np,\nnew,#DIV/0!\nq,2\n")
    assert run_cli("task=predict", "checkpoint=m", "input=b.csv", "output=o.csv", *common).status == 0
    assert [bool(row["label"]) for row in csv.DictReader((tmp_path / "o.csv").read_text().splitlines())][::2] == [
        True
    ] * 2
