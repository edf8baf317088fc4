import csv
import io
import json

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.predictions import Prediction
from tests.runner.data.samples import config_of, conllu, load_file, put, read_input, records, write

TRAINING = {
    "table": ("a.csv", "text,label\ngood film,pos\nbad,neg\n", "label"),
    "ud_ewt": ("a.conllu", conllu([("U.S.", "N", 2), ("go", "V", 0)]), "tags"),
    "atis": ("a.txt", "U.S.\tN\ngo\tV\n", "tags"),
    "sst": ("a.txt", "(1 (0 a) (1 b))", "labels"),
    "sick": ("a.txt", "sentence_A\tsentence_B\tentailment_judgment\na\tb\tN\nb\ta\tY\n", "label"),
}


@pytest.fixture
def predict(tmp_path):
    """Stands in for a model whose rows take classes 0, 1, 0, 1..."""

    def run(name, content, file="in.txt", output=None, inputs=None):
        train, sample, target = TRAINING[name]
        schema, config = load_file(tmp_path / train, sample, name).schema, config_of(name)
        source = content if isinstance(content, list) else put(tmp_path / file, content)
        encoded, results = read_input(config, schema, source, [target], inputs)
        examples, level = encoded.examples, schema.shapes[target].level.name
        assert target not in examples.values
        assert all(schema.levels[name] == each for name, each in examples.levels.items())
        ids = np.arange(examples.offsets[level][-1] if level != "example" else examples.count) % 2
        outputs = {"loss": Prediction(target, ids, np.float32([[0.9, 0.1], [0.25, 0.75]])[ids])}
        if output is None:
            return records(results(outputs))
        write(tmp_path / output, results(outputs))
        return (tmp_path / output).read_text("utf-8-sig")

    return run


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("in.txt", "good, text\n\nnew\n"),
        ("in.txt", "text\ngood, text\nnew\n"),
        ("in.csv", "text\ngood, text\nnew\n"),
        ("in.csv", 'id,text,label\n1,"good, text",\n2,new,other\n'),
        ("in.tsv", "text\tlabel\ngood, text\nnew\n"),
        ("in.jsonl", '{"text": "good, text"}\n{"text": "new"}'),
        (None, ["good, text", "new"]),
    ],
)
def test_rows_from_any_input(predict, file, content):
    first, second = predict("table", content, file)
    assert (first["text"], first["label"], second["text"], second["label"]) == ("good, text", "neg", "new", "pos")
    assert (second["label_probability"], second["label_probabilities"]) == (0.75, {"neg": 0.25, "pos": 0.75})


def test_an_empty_text_keeps_its_place(predict):
    assert [row["label"] for row in predict("table", "id,text\n1,a\n2,\n3,b\n", "in.csv")] == ["neg", None, "pos"]
    assert [row["label"] for row in predict("table", ["", "a"])] == [None, "neg"]
    assert [row["tags"] for row in predict("ud_ewt", [" "])] == [[]]


def test_csv_stays_text_in_a_spreadsheet(predict, tmp_path):
    content = 'text,=id\n=1+1,-5\n" @é",+cmd\n'
    rows = list(csv.reader(predict("table", content, "in.csv", "out.csv").splitlines()))
    assert rows[0] == [
        "line",
        "text",
        "'=id",
        "label",
        "label_probability",
        "label_probability_neg",
        "label_probability_pos",
    ]
    assert [row[1:4] for row in rows[1:]] == [["'=1+1", "-5", "neg"], ["' @é", "'+cmd", "pos"]]
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("name", ["ud_ewt", "atis"])
@pytest.mark.parametrize(
    "content",
    [
        "U.S. Stops!\ngo\n",
        "U.S.\nStops\n!\n\ngo\n",
        "U.S. O\nStops B-x\n! O\n\ngo O\n",
        "1\tU.S.\n2\tStops\n3\t!\n\n1\tgo\n",
        conllu([("U.S.", "_", "_"), ("Stops", "_", "_"), ("!", "_", "_")], [("go", "_", "_")]),
    ],
)
def test_tokens_from_any_input(predict, name, content):
    rows = predict(name, content)
    assert [(row["words"], row["tags"]) for row in rows] == [(["U.S.", "Stops", "!"], ["N", "V", "N"]), (["go"], ["V"])]


def test_token_output_formats(predict):
    assert predict("atis", "a b\nc d", output="o.txt") == "a\tN\t0.9\nb\tV\t0.75\n\nc\tN\t0.9\nd\tV\t0.75\n\n"
    assert (
        predict("atis", "a b", output="o.csv")
        == "line,position,words,tags,tags_probability\n1,1,a,N,0.9\n1,2,b,V,0.75\n"
    )
    assert json.loads(predict("atis", "a b", output="o.json"))[0]["tags_probability"] == [0.9, 0.75]
    kept = "# sent_id = 1\n1-2\tab" + "\t_" * 8 + "\n"
    tagged = predict("ud_ewt", kept + conllu([("a", "_", 0), ("b", "_", 1)]), "in.conllu", "o.conllu")
    assert tagged.startswith(kept + "1\ta\t_\tN\t_\t_\t0\tdep\t_\ttags_probability=0.9\n2\tb\t_\tV\t")


@pytest.mark.parametrize(
    "content",
    ["(a (b c))", "( a ( b c ) )", "((a) ((b) (c)))", "(1 (1 a) (1 (1 b) (1 c)))", "(_ (_ a)\n (_ (_ b) (_ c)))"],
)
def test_trees_with_or_without_labels(predict, content):
    [row] = predict("sst", content)
    assert row["labels_tree"] == "(0 (0 a) (1 (1 b) (0 c)))"
    assert (row["labels_root"], row["labels_root_probabilities"]) == ("0", {"0": 0.9, "1": 0.1})
    assert predict("sst", content, output="o.txt") == row["labels_tree"] + "\n"


def test_pairs(predict):
    assert predict("sick", "a b\tc\n")[0]["hypothesis"] == "c"
    assert predict("sick", "sentence_A\tsentence_B\na b\tc\n")[0]["sentence_B"] == "c"
    assert predict("sick", "sentence_A\na b\n", inputs=["premise"])[0]["label"] == "N"


def test_numbers_use_the_training_scale_and_return_to_the_files_units(tmp_path):
    fields = {"x": {"type": "number", "column": "x*"}, "y": {"type": "number", "standardize": True}}
    schema = load_file(tmp_path / "a.csv", "x1,x2,y\n0,10,100\n2,30,300\n", None, fields).schema
    for name, content in (("in.csv", "x2,x1\n40,1\n"), ("in.txt", "1, 40\n")):
        encoded, results = read_input(config_of(None, fields), schema, put(tmp_path / name, content), ["y"])
        assert encoded.examples.values["x"].tolist() == [[0, 2]]
        assert records(results({"loss": Prediction("y", np.float32([[0.5]]))}))[0]["y"] == 250
    with pytest.raises(InputError, match="has 3 numbers, but in training it had 2"):
        read_input(config_of(None, fields), schema, ["1 2 3"], ["y"])


@pytest.mark.parametrize(
    ("name", "content", "file", "output", "message"),
    [
        ("table", "\n", "in.txt", None, "holds no examples"),
        ("table", "body\na\n", "in.csv", None, "no column 'text'"),
        ("table", "a", "in.txt", "o.xlsx", "can't be written as .xlsx"),
        ("sick", "one sentence", "in.txt", None, "in.txt:1: .*tab between"),
        ("sst", "a plain sentence", "in.txt", None, "in.txt:1: .*not one tree"),
    ],
)
def test_refusals(predict, name, content, file, output, message):
    with pytest.raises(InputError, match=message):
        predict(name, content, file, output)


def test_standard_output_is_json_in_any_locale(tmp_path, monkeypatch):
    schema = load_file(tmp_path / "a.csv", "text,label\na,é\n", "table").schema
    encoded, results = read_input(config_of("table"), schema, ["好"], ["label"])
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    write(None, results({"loss": Prediction("label", np.zeros(1, int))}))
    assert json.loads(stream.buffer.getvalue()) == {"line": 1, "text": "好", "label": "é"}
