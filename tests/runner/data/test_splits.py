from collections import Counter
from dataclasses import replace

import pytest

from ops.base.errors import InputError
from ops.plan.structure import UNSEEN
from runner.data.load import load
from runner.fields.schema import Schema
from tests.runner.data.samples import CONF, config_of, conllu, decoded, load_file, put

ROWS = "id,text,label\n" + "".join(f"{i},common w{i},{'rare' if i % 5 == 0 else 'usual'}\n" for i in range(100))
ID = {"id": {"type": "number"}}


def ids(dataset, split):
    return [int(value[0]) for value in decoded(dataset, "id", split)]


def test_fractions_are_stratified_seeded_and_leave_nothing_out(tmp_path):
    options = {"valid_fraction": 0.1, "test_fraction": 0.2}
    dataset = load_file(tmp_path / "a.csv", ROWS, "table", ID, **options)
    assert Counter(decoded(dataset, "label", "valid")) == {"usual": 8, "rare": 2}
    assert Counter(decoded(dataset, "label", "test")) == {"usual": 16, "rare": 4}
    assert sorted(i for split in dataset.splits for i in ids(dataset, split)) == list(range(100))
    assert decoded(dataset, "text") == [["common", f"w{i}"] for i in ids(dataset, "train")]
    assert decoded(dataset, "text", "valid") == [["common", "<unk>"]] * 10
    assert dataset.describe("valid", "example", 3) == "common w{0} | id={0}".format(ids(dataset, "valid")[3])
    assert dataset.splits["valid"].place(3).endswith(f":{ids(dataset, 'valid')[3] + 2}")
    again, other = (load_file(tmp_path / "a.csv", None, "table", ID, seed=seed, **options) for seed in (0, 1))
    assert ids(again, "valid") == ids(dataset, "valid") != ids(other, "valid")


def test_folds_cover_every_example_once(tmp_path):
    folds = [load_file(tmp_path / "a.csv", ROWS, "table", ID, folds=5, fold=fold) for fold in range(5)]
    assert sorted(i for dataset in folds for i in ids(dataset, "valid")) == list(range(100))
    for dataset in folds:
        assert Counter(decoded(dataset, "label", "valid")) == {"usual": 16, "rare": 4}
        assert sorted(ids(dataset, "train") + ids(dataset, "valid")) == list(range(100))


def test_splitting_keeps_nested_levels_and_trees_together(tmp_path):
    sentences = [[("ab"[: n % 2 + 1] * (i + 1), "X", i) for i in range(n)] for n in range(1, 9)]
    dataset = load_file(tmp_path / "a.conllu", conllu(*sentences), "ud_ewt", valid_fraction=0.5)
    words = decoded(dataset, "words")
    assert len(words) == 4
    assert ["".join(run) for run in decoded(dataset, "chars")] == [word for run in words for word in run]
    assert dataset.splits["train"].parents["words"].tolist() == [i - 1 for run in words for i in range(len(run))]


def test_no_validation_on_request_or_for_a_handful(tmp_path):
    assert list(load_file(tmp_path / "a.csv", ROWS, "table", valid_fraction=0).splits) == ["train"]
    dataset = load_file(tmp_path / "a.csv", "text,label\na,b\n", "table", valid_fraction=None)
    assert list(dataset.splits) == ["train"]
    assert "too few examples" in dataset.notes[1]


def test_vocabulary_options_and_unseen_labels(tmp_path):
    valid = put(tmp_path / "v.csv", "text,label\nTHE dog,new\n")
    text = {"text": {"min_count": 2, "word_dropout": 0.5}}
    dataset = load_file(
        tmp_path / "a.csv", "text,label\nThe the the dog cat,x\ncat <unk>,y\n", "table", text, valid=valid
    )
    assert dataset.schema.fields["text"].vocabulary.entries == ["cat", "the", "<unk>"]
    assert decoded(dataset, "text", "valid") == [["the", "<unk>"]]
    assert decoded(dataset, "label", "valid") == [UNSEEN]
    assert dataset.splits["valid"].unseen == {"label": ["new"]}
    unknown, chances = dataset.splits["train"].word_dropout["text"]
    assert (unknown, chances[:2].tolist()) == (2, pytest.approx([1 / 3, 1 / 4]))
    assert dataset.splits["valid"].word_dropout == {}


def test_a_stored_schema_is_kept_and_changed_data_is_noticed(tmp_path):
    config = config_of("table", train=put(tmp_path / "a.csv", ROWS), test=put(tmp_path / "t.csv", ROWS))
    first = load(config, tmp_path)
    schema = Schema.from_json(first.schema.to_json())
    assert schema == first.schema
    assert load(config, tmp_path, seed=5, schema=schema).fingerprint == first.fingerprint
    put(tmp_path / "a.csv", ROWS.replace("common", "other"))
    changed = load(config, tmp_path, schema=schema)
    assert changed.fingerprint != first.fingerprint
    assert decoded(changed, "text")[0][0] == "<unk>"
    assert list(load(replace(config, train="gone.csv"), tmp_path, schema=schema, splits=["test"]).splits) == ["test"]
    with pytest.raises(InputError, match=r"trained with text\.lower=True"):
        load(config_of("table", {"text": {"lower": False}}, train=config.train), tmp_path, schema=schema)


@pytest.mark.parametrize(
    ("fields", "options", "key"),
    [
        ({}, {"folds": 3, "fold": 3}, "data.fold"),
        ({}, {"valid_fraction": 1.0}, "data.valid_fraction"),
        ({}, {"encoding": "base64"}, "data.encoding"),
        ({}, {"train": None}, "data.train"),
        ({}, {"format": "cvs"}, "data.format"),
        ({}, {"folds": 101}, "data.folds"),
        ({"label": {"min_count": 2}}, {}, "data.fields.label.min_count"),
        ({"tags": {"type": "tags", "of": "txet"}}, {}, "data.fields.tags.of"),
        ({"more": {"type": "text", "vocabulary": "label"}}, {}, "data.fields.more.vocabulary"),
    ],
)
def test_bad_settings_name_their_key(tmp_path, fields, options, key):
    with pytest.raises(InputError) as caught:
        load_file(tmp_path / "a.csv", ROWS, "table", fields, **options)
    assert caught.value.key == key


@pytest.mark.parametrize("name", [path.stem for path in CONF.glob("*.yaml")])
def test_shipped_configs_are_valid(name):
    assert config_of(name).name == name
