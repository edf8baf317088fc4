import pytest

from ops.base.errors import InputError
from ops.plan.structure import UNSEEN
from runner.base.options import parse
from runner.data.config import DataConfig
from runner.data.load import load
from runner.fields.schema import Schema


def pairs(tmp_path, train, valid, source=None, **target):
    files = {}
    for split, text in {"train": train, "valid": valid}.items():
        (path := tmp_path / f"{split}.tsv").write_text("source\ttarget\n" + text, encoding="utf-8")
        files[split] = str(path)
    fields = {"source": {"type": "characters", **(source or {})}, "target": {"type": "sequence", **target}}
    return load(parse(DataConfig, {**files, "fields": fields}, "data"))


def test_a_decoder_reads_each_token_a_row_after_the_loss_does(tmp_path):
    data = pairs(tmp_path, "x\ta bː\ny\t</s>\n", "x\ta z bː\ny\ta\n")
    field, valid = data.schema.fields["target"], data.splits["valid"]
    (a, b, unknown), end = field.vocabulary.encode(["a", "bː", "z"]), field.end
    assert field.vocabulary.encode(["</s>"]) != end
    assert valid.values["target"].tolist() == [a, UNSEEN, b, end, a, end]
    assert valid.values["target.previous"].tolist() == [end, a, unknown, b, end, a]
    assert valid.offsets["target"].tolist() == [0, 4, 6]
    assert valid.written["target"].tokens(0) == ["a", "z", "bː"]


@pytest.mark.parametrize("split", ["spaces", "characters", "subwords"])
def test_a_stored_field_writes_a_text_back(tmp_path, split):
    pytest.importorskip("tokenizers")
    text = "Ça va, l'ami? Très bien."
    first, second = (pairs(tmp_path, f"x\t{text}\n" * 3, "x\tva\n", split=split) for _ in range(2))
    assert first.fingerprint == second.fingerprint
    field, train = Schema.from_json(first.schema.to_json()).fields["target"], first.splits["train"]
    assert field.join(field.vocabulary.decode(train.values["target"][: train.offsets["target"][1] - 1])) == text
    assert field.continued("Ça", field.split(text)[len(field.split("Ça")) :]) == text


def test_a_new_hangul_syllable_is_read_as_known_letters(tmp_path):
    data = pairs(tmp_path, "한국é\ta\n", "간\ta\n", {"split": "jamo"})
    field = data.schema.fields["source"]
    assert (
        field.vocabulary.decode(data.splits["valid"].values["source"]) == field.split("간") == [*"\u1100\u1161\u11ab"]
    )
    assert "é" in field.vocabulary


@pytest.mark.parametrize("options", [{"size": 50}, {"split": "jamo"}, {"split": "subwords", "min_count": 2}])
def test_an_option_that_would_do_nothing_is_refused(tmp_path, options):
    with pytest.raises(InputError, match=list(options)[-1]):
        pairs(tmp_path, "x\ta\n", "x\ta\n", **options)
