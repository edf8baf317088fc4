"""The notation of axes, inputs and randomness, on cells written for it."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout
from tests.ops.harness import NODES, WORDS, assert_close, cell, check, graph, ids, random_batch, random_weights, vectors

FIELDS = {"x": vectors(WORDS, 6), "y": vectors(WORDS, 3), "whole": vectors(EXAMPLE, 4), "tree": ids(NODES, 1)}
DELTA = {
    "axes": {"head": 2, "key": 3, "value": "size / head"},
    "state": {"S": ["head", "key", "value"]},
    "output": "y",
    "matrices": {"K": ["head", "key"], "Q": ["head", "key"], "V": ["head", "value"], "B": ["head"], "O": ["size"]},
    "equations": {
        "k": "(K @ x) / sqrt(sum((K @ x) ** 2, key))",
        "S": "prev.S + k * (sigmoid(B @ x) * (V @ x - sum(prev.S * k, key)))",
        "y": "O @ layer_norm(sum(S * (Q @ x), key))",
    },
}
OUTER = {"axes": {"n": 3}, "state": {"s": ["size", "n"]}, "matrices": {"W": ["n"]}}


def make(equations, **rest):
    return Cell.from_mapping("mine", {"state": ["h"], **rest, "equations": equations})


def recurrence(made, inputs="x", **options):
    return graph(FIELDS, rnn=("recurrence", inputs, {"cell": made, "size": 6, **options}))


def batch(lengths=(4, 0, 2), make=Layout.padded):
    return random_batch(FIELDS, np.random.default_rng(0), list(lengths), make)


def run(nodes, data, training=False, step=0, weights=None):
    network = Network(nodes, weights or random_weights(nodes, np.random.default_rng(0)), input_gradients=True)
    network.forward(data, training, step)
    return network


@pytest.mark.slow
def test_the_delta_rule_is_a_scan_whose_slices_threads_share():
    nodes = recurrence(Cell.from_mapping("delta", DELTA), size=128, axes={"key": 20})
    assert "2 slice(s) of 1 along head" in nodes[0].op.stages(nodes[0].input_shapes)
    check(nodes, batch([70]), np.random.default_rng(0), threads=2, tolerance=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("selective_scan", {"direction": "backward", "layers": 2, "axes": {"n": 2}}),
        ("mlstm", {"axes": {"head": 2}}),
        ("gated_linear_attention", {"direction": "both", "axes": {"head": 1}}),
        ("projected_lstm", {"layers": 2}),
    ],
)
def test_shipped_cells_from_learned_states(name, options, uncompiled):
    nodes = recurrence(cell(name), initial="learned", **options)
    check(nodes, batch([3, 0, 1]), np.random.default_rng(0), tolerance=1e-4)


def test_a_scan_carries_its_state_from_window_to_window(uncompiled):
    nodes, data = recurrence(cell("selective_scan"), axes={"n": 2}), batch([5])
    network, lane = run(nodes, data), np.zeros(1, int)
    whole = network.value("rnn")
    for rows in (slice(0, 2), slice(2, 5)):
        x = data.values["x"][rows]
        layout = Layout(len(x), lane, lane + len(x), carry_in=lane, carry_out=lane)
        network.forward(Batch({"x": x}, {"example": Layout.flat(1), "words": layout}))
        assert_close(network.value("rnn"), whole[rows])


def test_a_scan_keeps_no_state_for_each_step(uncompiled):
    nodes = recurrence(cell("selective_scan"), axes={"n": 512})
    network = Network(nodes, Weights.create(nodes, 0))
    network.prepare(batch([2000]), training=True)
    assert network._steps[True].plan.memory.bytes["rnn"] < 2000 * 6 * 512 * 4 / 2


def test_values_are_flattened_with_size_first_whatever_the_order_written(uncompiled):
    made = make({"s": "x * k"}, axes={"n": 3}, state={"s": ["n", "size"]}, inputs={"x": None, "k": ["n"]})
    data = batch([2])
    expected = np.einsum("rs,rn->rsn", data.values["x"], data.values["y"]).reshape(2, 18)
    assert_close(run(recurrence(made, "x y"), data).value("rnn"), expected)


@pytest.mark.parametrize("op", ["recurrence", "recursion"])
def test_inputs_of_any_width_and_from_the_level_above(op, uncompiled):
    link, tree = ("prev", "") if op == "recurrence" else ("left", " tree")
    equations = {"h": f"tanh(A @ a + B @ (b * g) + C @ c + a * {link}.h)"}
    made = make(equations, inputs=["a", "b", "c"], matrices=["A", "B", "C"], vectors=["g"])
    nodes = graph(FIELDS, node=(op, "x y whole" + tree, {"cell": made, "size": 6}))
    assert [each.shape for each in nodes[0].parameters.values()] == [(6, 6), (6, 3), (6, 4), (3,)]
    check(nodes, batch([3, 2]), np.random.default_rng(0))


def test_own_names_shadow_functions_and_axes():
    made = make({"mean": "mean(x, size)", "size": "2", "erf": "mean * size", "h": "erf(erf) + prev.h"})
    assert Cell.from_mapping("mine", made.to_mapping()) == made and recurrence(made)


def test_an_equation_that_nothing_reads_is_an_output_only_if_it_changes_no_parameter():
    equations = {"s": "b * prev.s + x * (W @ x)", "watched": "sum(s * b, n)", "narrows": "b * x", "clashes": "W @ s"}
    assert make(equations, **OUTER, vectors=["b"]).outputs == ("s", "watched")


@pytest.mark.parametrize("name", ["selective_scan", "mlstm", "lstm"])
def test_a_cell_is_stored_whole(name):
    assert Cell.from_mapping(name, cell(name).to_mapping()) == cell(name)


@pytest.mark.parametrize(
    ("equations", "rest", "words", "key"),
    [
        ({"h": "x * (W @ x)"}, {"state": ["h"]}, r"`h: x \* \(W @ x\)`.*\[size, n\].*has \[size\]", "equations.h"),
        ({"g": "sum(W @ x, size)", "s": "g"}, {}, r"`g: sum.*along \[size\].*axes \[n\]", "equations.g"),
        ({"s": "W @ prev.s + W @ (W @ x)"}, {}, "W multiplies the axes", "equations.s"),
        ({"s": "(W @ x + b) * (x + b)"}, {"vectors": ["b"]}, "b is combined with the axes", "equations.s"),
        ({"s": "sum(W @ x, m)"}, {}, "'m' is not one", "equations.s"),
        ({"s": "mean(W @ x)"}, {}, "name an axis", "equations.s"),
        ({"s": "dropout(W @ x, x)"}, {}, "takes a rate", "equations.s"),
        ({"s": "W @ x"}, {"state": {"s": ["m"]}}, "which `axes` lacks", "state.s"),
        ({"s": "W @ x"}, {"axes": {"n": "m * 2"}}, "nor an earlier axis", "axes.n"),
        ({"s": "W @ x"}, {"output": "z"}, "no equation for its output", "output"),
        ({"s": "W @ x"}, {"inputs": ["x", "z"]}, "declares 'z'", "inputs"),
    ],
)
def test_a_mistake_names_the_cause_and_the_place(equations, rest, words, key):
    with pytest.raises(InputError, match=words) as caught:
        make(equations, **(OUTER | rest))
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"axes": {"head": 4}}, "not a whole number"),
        ({"axes": {"heads": 2}}, "Did you mean 'head'"),
        ({"axes": {"key": 10**7}}, "the limit"),
        ({"output": "z"}, "has no equation 'z'"),
        ({"inputs": "x y"}, "takes 1 input"),
        ({"dropout": 0.1}, "between layers"),
        ({"initial": {"k": 1}}, "never reads prev.k"),
    ],
)
def test_a_node_that_does_not_suit_its_cell(options, words):
    with pytest.raises(InputError, match=words):
        recurrence(Cell.from_mapping("delta", DELTA), **options)


@pytest.mark.parametrize("text", ["x ** 3", "x ** -2", "abs(x) ** 0.5", "abs(x) ** 1.7", "2 ** x", "softmax(x, size)"])
def test_powers_and_axes_in_a_formula(text, uncompiled):
    check(graph(FIELDS, f=("formula", "x", {"formula": text})), batch(make=Layout.packed), np.random.default_rng(0))


@pytest.mark.parametrize("function", ["dropout", "locked_dropout"])
def test_dropout_is_fresh_for_each_step_or_for_each_sequence(function):
    nodes, data = recurrence(make({"h": f"{function}(1, 0.25)"}), size=500), batch([3, 3])
    masks = run(nodes, data, True).value("rnn")
    assert set(np.unique(masks)) == {0, np.float32(4 / 3)} and abs((masks == 0).mean() - 0.25) < 0.05
    assert (masks[0] == masks[1]).all() == (function == "locked_dropout") and (masks[0] != masks[3]).any()
    assert (run(nodes, data, True).value("rnn") == masks).all()
    assert (run(nodes, data, True, step=1).value("rnn") != masks).any()
    assert (run(nodes, data).value("rnn") == 1).all()


def test_zoneout_keeps_the_old_value_or_in_evaluation_blends_it(uncompiled):
    nodes, data = recurrence(make({"h": "zoneout(prev.h + 1, prev.h, 0.25)"}), size=500), batch([4])
    counts = run(nodes, data, True).value("rnn")
    assert set(np.unique(np.diff(counts, axis=0))) == {0, 1} and abs(counts[-1].mean() - 3) < 0.2
    assert_close(run(nodes, data).value("rnn")[-1], np.full(500, 3))


def test_random_cells_train_alike_on_both_back_ends_and_with_padding(uncompiled, forbid_scans):
    equations = {"s": "zoneout(prev.s / 2 + locked_dropout(x, 0.3) * (W @ dropout(x, 0.3)), prev.s, 0.2)"}
    nodes, results = recurrence(make(equations | {"y": "sum(s, n)"}, **OUTER, output="y"), layers=2, dropout=0.3), []
    padded = batch()
    real = padded.layouts["words"].real
    packed = Batch({"x": padded.values["x"][real]}, padded.layouts | {"words": Layout.packed([4, 0, 2])})
    for data in (padded, packed):
        network = run(nodes, data, True)
        network.backward({"rnn": 1.0})
        real, gradient = data.layouts["words"].real, network.weights["rnn.W"].gradient()
        results.append([network.value("rnn")[real], network.gradient("x")[real], gradient])
        forbid_scans()
    for ours, theirs in zip(*results):
        assert_close(ours, theirs)
    weights, direction, totals = network.weights.clone(), np.sign(gradient), []
    for step in (1e-2, -1e-2):
        weights["rnn.W"].set(network.weights["rnn.W"].get() + step * direction)
        totals.append(run(nodes, packed, True, weights=weights).value("rnn").sum())
    assert (totals[0] - totals[1]) / 2e-2 == pytest.approx(np.abs(gradient).sum(), rel=1e-2)
