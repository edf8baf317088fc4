import numpy as np
import pytest

from ops.base.errors import InputError
from ops.plan.structure import UNLABELLED, UNSEEN
from runner.data.load import load
from runner.fields import values
from runner.fields.schema import Schema
from runner.fields.tokens import tokenise
from tests.runner.data.samples import config_of, decoded, load_file


def test_the_last_tenth_is_held_out_and_targets_are_the_next_characters(tmp_path):
    dataset = load_file(tmp_path / "a.txt", "abcabcabc" * 3 + "aZb", "text", valid_fraction=None)
    assert decoded(dataset, "chars") == [list("abcabcabc" * 3)]
    assert decoded(dataset, "next_char") == [[*("abcabcabc" * 3)[1:], UNLABELLED]]
    assert decoded(dataset, "chars", "valid") == [["a", "<unk>", "b"]]
    assert decoded(dataset, "next_char", "valid") == [[UNSEEN, "b", UNLABELLED]]
    assert dataset.splits["valid"].unseen == {"next_char": ["Z"]}
    assert dataset.splits["train"].values["chars"].dtype == np.int8
    assert dataset.schema.fields["next_char"].next_of == "chars"
    assert dataset.describe("valid", "chars", 1) == "a[Z]b"


def test_a_fold_of_one_text_is_a_stretch_of_it(tmp_path):
    dataset = load_file(tmp_path / "a.txt", "abbaaabbb", "text", folds=3, fold=1)
    assert decoded(dataset, "chars") == [list("abb"), list("bbb")]
    assert decoded(dataset, "chars", "valid") == [list("aaa")]


@pytest.mark.parametrize(
    ("unit", "expected"), [("line", ["\nab\n", "\nc\n", "\nd\n"]), ("paragraph", ["\nab\nc\n\n", "\nd\n\n"])]
)
def test_lines_and_paragraphs_as_sequences(tmp_path, unit, expected):
    dataset = load_file(tmp_path / "a.txt", "ab\nc\n \n\nd", "text", unit=unit)
    assert ["".join(run) for run in decoded(dataset, "chars")] == expected
    assert [run[-1] for run in decoded(dataset, "next_char")] == [UNLABELLED] * len(expected)
    assert dataset.splits["train"].place(len(expected) - 1).endswith("a.txt:5")


@pytest.mark.parametrize("kind", ["characters", "tokens"])
def test_working_in_pieces_changes_nothing(tmp_path, monkeypatch, kind):
    content = "".join(f"{chr(0x4E00 + i % 300)} {i % 7}\n" for i in range(500))
    arguments = (tmp_path / "a.txt", content, "text", {"chars": {"type": kind}})
    whole = load_file(*arguments, valid_fraction=0.2)
    monkeypatch.setattr(values, "PIECE", 37)
    assert load_file(*arguments, valid_fraction=0.2).fingerprint == whole.fingerprint


def test_the_default_corpus_is_prose_and_repeats_no_paragraph_across_its_splits(tmp_path):
    dataset = load(config_of("pydoc"), tmp_path)
    train, valid = ("".join(decoded(dataset, "chars", split)[0]) for split in ("train", "valid"))
    assert len(train) > 200_000
    assert not set(train.split("\n\n")) & set(valid.split("\n\n"))
    assert not [layout for layout in ("  ", "\n ", "----", "====", "****", "::=") if layout in train + valid]
    assert dataset.schema.fields["chars"].split("a b") == ["a", " ", "b"]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("It's 3.5, isn\u2019t it...", "It 's 3.5 , is n't it ..."),
        ("好电影 ok", "好 电 影 ok"),
        ("यह अच्छी है", "यह अच्छी है"),
        ("cafe\u0301\xa0noir", "café noir"),
    ],
)
def test_tokenise(sample, expected):
    assert tokenise(sample) == expected.split(" ")


@pytest.mark.parametrize(
    ("stored", "message"), [("{", "damaged"), ('{"version": 1}', "damaged"), ('{"version": 9}', "Upgrade")]
)
def test_a_stored_schema_that_cant_be_read(stored, message):
    with pytest.raises(InputError, match=message):
        Schema.from_json(stored)
