import multiprocessing
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
from tests.conftest import ROOT
from tests.runner.graph.models import CLASSIFIER, PAIR, save

SENTENCES = [[1, 2, 3], [4], [5, 6]]
VECTORS = [np.random.default_rng(length).normal(size=(length, 4)) for length in (3, 1, 2)]


@pytest.fixture
def open_model(tmp_path):
    def open_model(text=CLASSIFIER):
        save(tmp_path / "run", text)
        return treadle.load(tmp_path / "run")

    return open_model


def changed(before, model):
    return {name for name, array in model.weights.items() if not np.array_equal(array, before[name])}


def test_importing_is_light():
    code = "import sys, treadle; assert 'numpy' not in sys.modules; treadle.load, treadle.NumpyOp, treadle.Reader; "
    code += "print({'mlflow', 'hydra', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_the_manual_names_the_whole_surface():
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs/python-api.md").read_text()))))
    assert all(getattr(treadle, name) for name in treadle.__all__)
    assert {*treadle.__all__, *(name for name in vars(treadle.Model) if name[0] != "_")} <= documented


def test_calling_the_nodes_in_turn_is_calling_the_model(open_model):
    model, value = open_model(), SENTENCES
    for path in model.nodes[:-1]:
        value = model.node(path)(value)
    assert value.shape == (3, 3)
    np.testing.assert_allclose(model(words=SENTENCES), value, atol=1e-5)
    np.testing.assert_allclose(model([SENTENCES[1]]), value[1:2], atol=1e-5)


def test_weights_are_read_set_and_saved(open_model, tmp_path):
    model = open_model()
    dense, points = model.node("logits"), np.arange(10).reshape(2, 5)
    dense(points)
    dense.weights["weight"] = matrix = np.arange(15).reshape(3, 5)
    model.weights["logits.bias"] = [1, 2, 3]
    np.testing.assert_allclose(dense(points), points @ matrix.T + [1, 2, 3])
    model.save(tmp_path / "edited")
    assert np.array_equal(treadle.load(tmp_path / "edited").weights["logits.weight"], matrix)

    with pytest.raises(ValueError, match="read-only"):
        dense.weights["bias"][0] = 1
    with pytest.raises(treadle.InputError, match="shape"):
        dense.weights["bias"] = [1, 2]
    with pytest.raises(KeyError, match="Did you mean 'bias'"):
        dense.weights["bais"]
    with pytest.raises(treadle.InputError, match="already holds"):
        model.save(tmp_path / "run")


def test_a_shared_block_is_the_same_function(open_model):
    model = open_model(PAIR)
    assert model.encode("other", "ba?").tolist() == [2, 1, 0]
    np.testing.assert_allclose(model.node("right")(SENTENCES), model.node("left")(SENTENCES), atol=1e-6)
    assert list(model.cut(end=["left", "both"])(SENTENCES, SENTENCES)) == ["left.pool", "both"]


@pytest.mark.parametrize("mode", ["share", "clone", "freeze"])
def test_training_a_cut(open_model, mode):
    model = open_model()
    before = dict(model.weights)
    cut = model.cut("embed", "pool", weights=mode)
    losses = cut.train(VECTORS, np.full((3, 5), 0.5), lr=0.1, steps=5)
    assert changed(before, cut) == (set() if mode == "freeze" else set(cut.weights))
    assert changed(before, model) == (set(cut.weights) if mode == "share" else set())
    assert losses[-1] == losses[0] if mode == "freeze" else losses[-1] < losses[0]


def test_the_original_computes_with_what_its_shared_cut_learnt(open_model):
    model = open_model()
    model(SENTENCES)
    head = model.cut("pool", weights="share")
    head.train(model.cut(end="pool")(SENTENCES), [2, 2, 2], loss="cross_entropy", optimizer="adam", lr=0.3, steps=20)
    assert model(SENTENCES).argmax(1).tolist() == [2, 2, 2]


def test_training_with_the_models_own_loss(open_model):
    losses = open_model().train({"words": SENTENCES, "label": [0, 1, 2]}, optimizer="adam", lr=0.05, steps=30)
    assert losses[-1] < losses[0] / 2


def test_nested_sequences(open_model):
    model = open_model("""
    nodes:
      embed: {op: embedding, input: chars, size: 2}
      word: {op: pool, input: embed, mode: sum}
    """)
    table = model.weights["embed.weight"]
    first, second = model([[[1, 2], [1]], [[2, 2, 0]]])
    np.testing.assert_allclose(first, [table[1] + table[2], table[1]], atol=1e-6)
    np.testing.assert_allclose(second, [2 * table[2] + table[0]], atol=1e-6)


def test_trees(open_model):
    model = open_model("""
    cells:
      difference: {state: [h], matrices: [W], equations: {h: W @ x + left.h - right.h}}
    nodes:
      embed: {op: embedding, input: words, size: 1}
      fold: {op: recursion, input: [embed, tree], cell: difference, size: 1}
    """)
    model.weights["embed.weight"], model.weights["fold.W"] = np.arange(7)[:, None], [[1]]
    trees = [treadle.Tree([2, 2, 4, 4, -1]), treadle.Tree([-1, 0, 0, 2, 2])]
    first, second = model(words=[[6, 2, 1], [6, 2, 1]], tree=trees)
    assert (first.ravel().tolist(), second.ravel().tolist()) == ([6, 2, 4, 1, 3], [5, 6, 1, 2, 1])
    for tree, words in [
        ([1, 0, -1], "no cycle"),
        ([-1, 9], "indices"),
        ([-1], "another input"),
        ([-1, -1], "one root"),
    ]:
        with pytest.raises(treadle.InputError, match=words):
            model(words=[[1, 2]], tree=[treadle.Tree(tree)])
    with pytest.raises(treadle.InputError, match="parent"):
        model(words=[[1, 2]], tree=[[0, 0, 0]])


@pytest.mark.parametrize("words", [[1, 2], [[99]], [[-1]], [[0.5]], [["a"]], ["ab"], [], [[]], 3, None, [[[1]]]])
def test_bad_inputs_are_refused(open_model, words):
    with pytest.raises(treadle.InputError):
        open_model()(words)


def test_misspelt_names_get_a_suggestion(open_model):
    model = open_model()
    for call in (lambda: model.node("nrom"), lambda: model.cut("embd"), lambda: model(word=SENTENCES)):
        with pytest.raises(treadle.InputError, match="Did you mean"):
            call()


def test_threads_that_share_a_model_get_their_own_answers(open_model):
    model, inputs = open_model(), [[[1 + index % 6] * (1 + index % 5)] for index in range(200)]
    expected = [model(each) for each in inputs]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(model, inputs, timeout=120)), expected)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_child_forked_during_a_call_can_use_the_model(open_model):
    model, done = open_model(), threading.Event()
    expected = model(SENTENCES)

    def keep_calling():
        while not done.is_set():
            model([[1] * 2000])

    def in_child():
        sys.exit(0 if np.allclose(model(SENTENCES), expected, atol=1e-6) else 1)

    (caller := threading.Thread(target=keep_calling)).start()
    try:
        for _ in range(5):
            (child := multiprocessing.get_context("fork").Process(target=in_child, daemon=True)).start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        caller.join(60)
