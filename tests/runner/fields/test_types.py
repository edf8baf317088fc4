import unicodedata

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.batching import Batcher, BatchingConfig
from runner.data.load import load
from runner.fields.schema import Schema
from runner.graph.build import build_graph
from tests.runner.data.samples import config_of, decoded, load_file, put, read_input


def test_vectors_are_standardised_from_training_alone_in_any_column_order(tmp_path):
    (tmp_path / "v.csv").write_text("y,x10,x2,k\n0,50,4,0.1\n")
    fields = {"x": {"type": "number", "column": "*"}, "y": {"type": "number"}}
    content = "k,x2,x10,y\n0.1,1,10,7\n0.1,3,30,8\n"
    dataset = load_file(tmp_path / "a.csv", content, None, fields, valid=str(tmp_path / "v.csv"))
    assert decoded(dataset, "x") == [[0, -1, -1], [0, 1, 1]]
    assert decoded(dataset, "x", "valid") == [[0, 2, 3]]
    assert decoded(dataset, "y") == [[7], [8]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"words": ["a", "b"], "tags": ["X", null], "signal": [1, 2.5, 3]}'),
        ("a.tsv", "words\ttags\tsignal\na b\tX _\t1 2.5 3"),
        ("a.csv", """words,tags,signal\n"['a', 'b']","[""X"", ""_""]","[1, 2.5, 3]\""""),
    ],
)
def test_token_lists_and_sequences_of_numbers(tmp_path, name, content):
    fields = {"words": {"type": "tokens"}, "tags": {"type": "tags", "of": "words"}, "signal": {"type": "numbers"}}
    dataset = load_file(tmp_path / name, content, None, fields)
    assert [decoded(dataset, field) for field in fields] == [[["a", "b"]], [["X", -1]], [[[1], [2.5], [3]]]]


def test_tags_must_match_their_tokens(tmp_path):
    fields = {"words": {"type": "tokens"}, "tags": {"type": "tags", "of": "words"}}
    with pytest.raises(InputError, match=r"a.csv:2: it has 1 tags for 2 words"):
        load_file(tmp_path / "a.csv", "words,tags\na b,X\n", None, fields)


def test_optional_targets_and_categories(tmp_path):
    (tmp_path / "v.csv").write_text("kind,label,score\nnew,a,1\n")
    fields = {"kind": {"type": "category"}, "label": {"type": "class", "optional": True}}
    fields["score"] = {"type": "number", "optional": True}
    dataset = load_file(
        tmp_path / "a.csv", "kind,label,score\nk,,2\n,a,\n", None, fields, valid=str(tmp_path / "v.csv")
    )
    assert decoded(dataset, "label") == [-1, "a"]
    np.testing.assert_equal(decoded(dataset, "score"), [[2], [np.nan]])
    assert decoded(dataset, "kind") + decoded(dataset, "kind", "valid") == ["k", "<unk>", "<unk>"]


def test_labels_that_look_like_typing_errors_are_pointed_out(tmp_path):
    dataset = load_file(tmp_path / "a.csv", "text,label\na,bad\nb,bad.\n", "table")
    assert "'bad.' and 'bad' are two classes" in dataset.notes[1]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["250", "250.0", "250.00", "250.1", "250.10"], 5), (["1", "1.0", "2.00"], 2), (["1.0", "1.5"], 2)],
)
def test_a_trailing_zero_tells_codes_apart_and_not_whole_numbers(tmp_path, labels, classes):
    content = "text,label\n" + "".join(f"a,{label}\n" for label in labels)
    dataset = load_file(tmp_path / "a.csv", content, "table", test=str(tmp_path / "a.csv"))
    assert dataset.schema.shapes["label"].classes == classes
    assert decoded(dataset, "label", "test") == decoded(dataset, "label")


@pytest.mark.parametrize("kind", ["class", "category", "labels", "target"])
def test_an_accent_typed_either_way_is_one_label(tmp_path, kind):
    content = "x,y\n" + "".join(f"a,{unicodedata.normalize(form, 'café')}\n" for form in ("NFC", "NFD"))
    entries = load_file(tmp_path / "a.csv", content, None, {"y": {"type": kind}}).schema.entries["y"]
    assert [entry for entry in entries if entry != "<unk>"] == ["café"]


@pytest.mark.parametrize("cell", ["[1 0 12]", "[ 1  0\n 12]", "[1, 0, 12]", "['1' '0' '12']", "1 0 12"])
def test_lists_as_python_and_numpy_print_them(tmp_path, cell):
    fields = {"words": {"type": "tokens"}, "tags": {"type": "tags", "of": "words"}}
    dataset = load_file(tmp_path / "a.csv", f'words,tags\n[ a ],"{cell}"\n', None, fields)
    assert (decoded(dataset, "words"), decoded(dataset, "tags")) == ([["[", "a", "]"]], [["1", "0", "12"]])


def test_tags_that_count_nowhere_are_pointed_out(tmp_path):
    content = "Ann\tB-PER\nleft\t_\nus\t_\n"
    assert '2 of 3 tags are "_"' in load_file(tmp_path / "a", content, "atis").notes[1]
    assert decoded(load_file(tmp_path / "a", content, "atis", {"tags": {"missing": []}}), "tags") == [
        ["B-PER", "_", "_"]
    ]


def test_a_gap_is_filled_in_an_input_and_stays_in_a_target(tmp_path):
    fields = {name: {"type": "number", "optional": True} for name in "xy"}
    dataset = load_file(tmp_path / "a.csv", "x,y,z\n1,5,a\n,6,a\n5,,a\n", None, fields)
    nodes = {"out": {"op": "dense", "input": "x", "size": 1}, "loss": {"op": "mse", "input": "out", "target": "y"}}
    graph = build_graph({"nodes": nodes}, dataset.schema.shapes)
    [batch] = Batcher(BatchingConfig(), dataset.splits["train"], graph.nodes.values(), training=False).epoch(0)
    np.testing.assert_equal([batch.values[name].ravel() for name in "xy"], [[1, 3, 5], [5, 6, np.nan]])


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_numbers_near_the_limit_are_standardised_or_named(tmp_path, suffix):
    def saved(name, values):
        np.savez(tmp_path / f"{name}.npz", x=np.float32(values))
        put(tmp_path / f"{name}.csv", "x\n" + "\n".join(map(str, values)))
        return str(tmp_path / f"{name}.{suffix}")

    fields = {"x": {"type": "number", "standardize": True}}
    dataset = load(config_of(None, fields, train=saved("a", [3e38, 3e38, -3e38, -3e38]), valid_fraction=0))
    assert np.ravel(decoded(dataset, "x")) == pytest.approx([1, 1, -1, -1])
    with pytest.raises(InputError, match=r"(b.csv:3|example 2 of .*b.npz): 'x' holds 3e\+38"):
        load(config_of(None, fields, train=saved("a", [0.1, 0.2]), valid=saved("b", [0.1, 3e38])))


@pytest.mark.parametrize(
    ("trained", "options", "expected"),
    [
        ("hi , you .", {}, "( @bo_2 ) , #sun http://a.org/b . x@y.org 's new !"),
        ("hello, you.", {}, "(@bo_2), #sun http://a.org/b. x@y.org's new!"),
        ("hi , you .", {"split": "spaces"}, "(@bo_2), #sun http://a.org/b. x@y.org's new!"),
    ],
)
def test_typed_text_is_split_as_the_training_tokens_were(tmp_path, trained, options, expected):
    schema = load_file(tmp_path / "a", "".join(f"{word}\tO\n" for word in trained.split()), "atis").schema
    typed = ["(@bo_2), #sun http://a.org/b. x@y.org's new!"]
    raw = read_input(config_of("atis", {"words": options}), Schema.from_json(schema.to_json()), typed, ["tags"])[0]
    assert raw.spelling["words"].texts() == expected.split()
