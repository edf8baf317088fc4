import json
import random
import statistics

import pytest

from ops.base.errors import InputError
from runner.data.config import ListOpsConfig
from runner.data.load import load
from runner.data.named import listops
from runner.formats import brackets, trees
from tests.runner.data.samples import config_of, decoded, load_file

BARE = {"tree": {"type": "tree"}, "words": {"type": "leaves", "of": "tree"}}
STEPS = BARE | {"tree": {"type": "tree", "column": "tokens", "transitions": "steps"}}


def parents(dataset):
    return dataset.splits["train"].parents["tree"].tolist()


@pytest.mark.parametrize(
    "content",
    [
        "(3 (2 (1 a) (0 b\xa0c)) (4 d))",
        "# a (comment\n\n(3\n  (2 (1 a)\n\t(0 b\xa0c))\n(4 d)\n)\n\n",
        "( (3 (2 (1 a) (0 b\xa0c)) (4 d)) )",
        "(ROOT(3(2(1 a)(0 b\xa0c))(4 d)))",
    ],
)
def test_labelled_forms(tmp_path, content):
    dataset = load_file(tmp_path / "a.txt", content, "sst")
    assert decoded(dataset, "words") == [["a", "b\xa0c", "d"]]
    assert decoded(dataset, "labels") == [["1", "0", "2", "4", "3"]]
    assert parents(dataset) == [2, 2, 4, 4, -1]
    assert dataset.splits["train"].levels == dataset.schema.levels
    assert [dataset.describe("train", "tree", row) for row in (2, 3)] == ["[a b\xa0c] d", "a b\xa0c [d]"]


@pytest.mark.parametrize("content", ["((a b) c)\nd", "( ( a b ) c ) (d)", "((((a) (b)) (c)))\n\n((d))"])
def test_unlabelled_forms(tmp_path, content):
    dataset = load_file(tmp_path / "a.trees", content, None, BARE)
    assert decoded(dataset, "words") == [["a", "b", "c"], ["d"]]
    assert parents(dataset) == [2, 2, 4, 4, -1, -1]


def test_trees_that_read_both_ways_need_the_setting(tmp_path):
    with pytest.raises(InputError, match=r"data\.labelled"):
        load_file(tmp_path / "a.trees", "(d (e f))", None, BARE)
    for labelled, words in ((True, ["f"]), (False, ["d", "e", "f"])):
        assert decoded(load_file(tmp_path / "a.trees", None, None, BARE, labelled=labelled), "words") == [words]


def test_unary_chains_partial_labels_and_binarising(tmp_path):
    content = "(S (NP (N a)) (_ b) (V c) (X d))"
    assert parents(load_file(tmp_path / "a", content, "sst")) == [1, 5, 5, 5, 5, -1]
    dataset = load_file(tmp_path / "a", content, "sst", {"label": {"type": "root_label", "of": "tree"}}, binarize=True)
    assert parents(dataset) == [1, 3, 3, 5, 5, 7, 7, -1]
    assert decoded(dataset, "labels") == [["N", "NP", -1, -1, "V", -1, "X", "S"]]
    assert decoded(dataset, "label") == ["S"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(1 (2 a) (2 b)", r"unbalanced brackets.*Add a '\)'"),
        ("(1 (2 a) (2 b)))", "unbalanced brackets.*Remove it"),
        ("(1 (2 a) ())", "empty node"),
        ("1\t(1 (2 a) (2 b))", "outside the tree"),
        ("just some words", "not one tree"),
    ],
)
def test_bad_brackets(tmp_path, line, message):
    good = "(1 (2 a) (2 b))\n"
    with pytest.raises(InputError, match=f"a.txt:3: .*{message}"):
        load_file(tmp_path / "a.txt", f"{good * 2}{line}\n{good}", "sst")


def test_training_on_bare_trees_doesnt_take_words_for_labels(tmp_path):
    with pytest.raises(InputError, match="seem to have no labels"):
        load_file(tmp_path / "a", "((a b) c)\n(d (e f))", "sst")


@pytest.mark.parametrize("binarize", [False, True])
def test_very_deep_and_very_wide(tmp_path, binarize):
    deep, wide = "(1 " * 10_000 + "(2 a)" + " (2 b))" * 10_000, "(1" + " (2 a)" * 1000 + ")"
    dataset = load_file(tmp_path / "a", f"{deep}\n{wide}", "sst", binarize=binarize)
    assert [len(run) for run in decoded(dataset, "labels")] == [20_001, 1999 if binarize else 1001]
    assert brackets.write(*brackets.parse(deep, labelled=True)) == deep


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("SHIFT SHIFT REDUCE SHIFT REDUCE", [2, 2, 4, 4, -1]),
        ([0, 0, 0, 1, 1], [4, 3, 3, 4, -1]),
        ("s, s, s, r3", [3, 3, 3, -1]),
        (["SHIFT", "REDUCE 1", "SHIFT", "SHIFT", "REDUCE 3"], [1, 4, 4, 4, -1]),
    ],
)
def test_transitions(tmp_path, steps, expected):
    dataset = load_file(tmp_path / "a.jsonl", json.dumps({"tokens": "a ( c", "steps": steps}), None, STEPS)
    assert (parents(dataset), decoded(dataset, "words")) == (expected, [["a", "(", "c"]])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("S R", "REDUCE of 2, but the stack holds 1"),
        ("S S S", "all 2 tokens"),
        ("S S", "leave 2 trees"),
        ("S", "1 of the 2"),
        ("S S R0", "REDUCE of 0"),
        ("S POP", "'POP'"),
    ],
)
def test_impossible_transitions(tmp_path, steps, message):
    with pytest.raises(InputError, match=f"a.tsv:3: .*{message}"):
        load_file(tmp_path / "a.tsv", f"tokens\tsteps\na\tS\na b\t{steps}\n", None, STEPS)


def test_random_trees_survive_writing_and_binarising():
    rng = random.Random(0)
    for _ in range(200):
        tree, stack = trees.ParsedTree([], [], []), []
        while len(tree.parents) < 12 or len(stack) > 1:
            size = rng.randint(0 if len(tree.parents) < 12 else 1, len(stack))
            stack[len(stack) - size :] = [
                tree.add(rng.choice("AB"), None if size else f"w{len(tree.parents)}", stack[len(stack) - size :])
            ]
        assert brackets.parse(brackets.write(*tree), labelled=True) == tree
        binary = trees.binarise(tree)
        assert max(map(len, trees.children_of(binary.parents))) <= 2
        assert [node for node in zip(*binary[1:], strict=True) if node[0]] == list(zip(*tree[1:], strict=True))


def test_listops_forms_hold_the_same_correct_and_distinct_expressions(tmp_path):
    sizes = {"train": 300, "valid": 50, "test": 50, "max_depth": 3, "max_length": 20}
    binary, nary = (load(config_of(name, listops=sizes), tmp_path) for name in ("listops", "listops_nary"))
    rules = {"MIN": min, "MAX": max, "SM": lambda v: sum(v) % 10}
    rules["MED"] = lambda v: int(statistics.median(v))
    seen = set()
    for split, examples in nary.splits.items():
        assert decoded(binary, "label", split) == decoded(nary, "label", split)
        for index, tokens in enumerate(decoded(nary, "tokens", split)):
            start = examples.offsets["tree"][index]
            values = []
            for token, below in zip(
                tokens, trees.children_of(examples.parents["tree"][start:][: len(tokens)]), strict=True
            ):
                values.append(rules[token]([values[child] for child in below]) if below else int(token))
            assert str(values[-1]) == nary.schema.fields["label"].vocabulary.entries[examples.values["label"][index]]
        seen |= set(map(tuple, decoded(binary, "tokens", split)))
    assert len(seen) == 400
    assert max(map(len, seen)) <= 20
    assert load(config_of("listops", listops=sizes), tmp_path).fingerprint == binary.fingerprint
    assert load(config_of("listops", listops=sizes, seed=1), tmp_path).fingerprint != binary.fingerprint


def test_listops_binary_form():
    assert brackets.write(*listops.binary_tree("[MAX 2 [SM 1 3 ] ]")) == "((([MAX 2) ((([SM 1) 3) ])) ])"


def test_listops_limits_that_allow_too_few_expressions():
    with pytest.raises(InputError, match="400 distinct"):
        listops.generate(ListOpsConfig(max_depth=1, max_arguments=2), 0)


@pytest.mark.parametrize(
    "content",
    [
        "( (S (NP (N cats)) (VP (V nap))) (ID doc.1))",
        "*x*x*x*x*\n*x*  Copyright (C) 1995 Somebody  *x*\n*x*x*x*x*\n\n( (S (NP (N cats)) (VP (V nap))) )",
        "Copyright (c) 2001 by its authors\nAll rights are reserved\n(S (NP (N cats)) (VP (V nap)))",
        "( (S (NP-SBJ (-NONE- *T*-1)) (NP (N cats)) (VP (V nap) (SBAR (-NONE- 0) (S (-NONE- *))))) )",
    ],
)
def test_what_treebanks_add_is_no_part_of_the_tree(tmp_path, content):
    dataset = load_file(tmp_path / "a", content, "sst")
    assert (decoded(dataset, "words"), decoded(dataset, "labels")) == ([["cats", "nap"]], [["N", "NP", "V", "VP", "S"]])
