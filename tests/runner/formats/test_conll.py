import pytest

from ops.base.errors import InputError
from tests.runner.data.samples import conllu, decoded, load_file

QUIRKS = (
    "# text = #1 don't\n1\t#1\t_\tSYM\t_\t_\t2\tdep\t_\t_\n2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_\n"
    '2\t_\t_\tX\t_\t_\t0\troot\t_\t_\n2.1\tgone\t_\tVERB\t_\t_\t_\t_\t_\t_\n3\t"a b\t_\t_\t_\t_\t2\tdep\t_\t_ \n \n\n'
    "1\tÉ\t_\tX\t_\t_\t0\troot\t_\t_"
)


def test_conllu_words_characters_tags_and_tree(tmp_path):
    dataset = load_file(tmp_path / "a.conllu", QUIRKS, "ud_ewt", {"words": {"lower": True}})
    assert decoded(dataset, "words") == [["#1", "_", '"a b'], ["é"]]
    assert decoded(dataset, "chars") == [list("#1"), ["_"], list('"a b'), ["É"]]
    assert decoded(dataset, "tags") == [["SYM", "X", -1], ["X"]]
    train = dataset.splits["train"]
    assert train.parents["words"].tolist() == [1, -1, 1, -1]
    assert train.levels == dataset.schema.levels
    assert train.place(1).endswith("a.conllu:9")


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ([2, 1, 0], "cycle"),
        ([2, 3, 1], "cycle"),
        ([0, 2, 1], "cycle through word 2"),
        ([0, 1, 0], r"2 roots \(words 1, 3\)"),
        ([0, 1, 9], "head of word 3 is 9"),
        ([0, "_", 1], "not a whole number"),
    ],
)
def test_heads_that_make_no_tree(tmp_path, heads, message):
    content = conllu([("a", "X", 0)], [("b", "X", head) for head in heads])
    with pytest.raises(InputError, match=f"a.conllu:3: .*{message}"):
        load_file(tmp_path / "a.conllu", content, "ud_ewt")


def test_a_file_without_heads_still_serves_a_tagger(tmp_path):
    dataset = load_file(tmp_path / "a.conllu", conllu([("a", "X", "_"), ("b", "Y", "_")]), "ud_ewt")
    assert decoded(dataset, "tags") == [["X", "Y"]]
    assert dataset.splits["train"].parents == {}


def test_a_deep_dependency_chain(tmp_path):
    heads = [*range(2, 10_001), 0]
    dataset = load_file(tmp_path / "a.conllu", conllu([("a", "X", head) for head in heads]), "ud_ewt")
    assert dataset.splits["train"].parents["words"].tolist() == [head - 1 for head in heads]


@pytest.mark.parametrize(
    "content",
    [
        "#\tO\nto\tB-x\n\nup\tO\n",
        "-DOCSTART- -X- O\n\n# SYM O\nto TO B-x\n\n\nup  RP  O  \n\n",
        "word\ttag\n# id = 1\n#\tO\t\nto\tB-x\n\t\n# second one\nup O",
    ],
)
def test_conll_columns(tmp_path, content):
    dataset = load_file(tmp_path / "a.txt", content, "atis")
    assert (decoded(dataset, "words"), decoded(dataset, "tags")) == ([["#", "to"], ["up"]], [["O", "B-x"], ["O"]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("atis", "a\tO\nb\n", "a:2: this line has 1 column"),
        ("atis", "a\nb\n", "no column '-1'"),
        ("atis", conllu([("a", "X", 0)] * 3), "a:1: column 1 numbers the tokens"),
        ("ud_ewt", conllu([("a", "X", 0)]).strip() + "\n" + conllu([("b", "X", 0)]), "a:2: .*blank line"),
        ("ud_ewt", "1\ta\t_\tX\n", "a:1: this line has 4 columns"),
    ],
)
def test_bad_columns(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load_file(tmp_path / "a", content, name)


@pytest.mark.parametrize("gap", ["\t", " "])
@pytest.mark.parametrize("comment", ["#\turl\t[2020]", "# id = 1", "#id=1", "# a longer remark"])
def test_a_line_laid_out_as_a_token_is_one_and_other_hash_lines_are_comments(tmp_path, gap, comment):
    dataset = load_file(tmp_path / "a", f"{comment}\n#a=b{gap}X\nc{gap}O\n\n#{gap}X\n", "atis")
    assert decoded(dataset, "words") == [["#a=b", "c"], ["#"]]
