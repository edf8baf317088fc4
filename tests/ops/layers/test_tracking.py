"""A recursion with a tracker: against its reference for many cells, and against a plain SPINN in PyTorch."""

import dataclasses

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Layout
from tests.ops.harness import (
    NODES,
    WORDS,
    assert_close,
    cell,
    check,
    forest,
    graph,
    ids,
    random_batch,
    random_weights,
    vectors,
)

FIELDS = {"x": vectors(WORDS, 19), "topic": vectors(EXAMPLE, 3), "tree": ids(NODES, 1), "label": ids(NODES, 5)}
OWN_CELLS = {
    # Its three inputs come apart, and its output is not a state.
    "apart": {
        "inputs": ["buffer", "top", "second"],
        "state": ["s"],
        "output": "y",
        "matrices": ["B", "T", "U"],
        "equations": {"s": "tanh(B @ buffer + T @ (top * second) + U @ prev.s)", "y": "s * s"},
    },
    # It has two inputs, a vector as wide as the first, and a matrix on both an input and a child.
    "odd": {
        "inputs": ["x", "topic"],
        "state": ["h"],
        "output": "y",
        "matrices": ["W", "V", "M"],
        "vectors": {"gain": 1},
        "equations": {"h": "tanh(M @ (W @ (gain * x) + left.h) + V @ topic) - 0.5 * right.h", "y": "tanh(h)"},
    },
    "residual": {"state": ["h"], "matrices": ["L"], "equations": {"h": "tanh(x + L @ left.h + right.h)"}},
    "noisy": {"state": ["h"], "matrices": ["W", "U"], "equations": {"h": "tanh(W @ dropout(x, 0.5) + U @ prev.h)"}},
}


def named(name):
    return Cell.from_mapping(name, OWN_CELLS[name]) if name in OWN_CELLS else cell(name)


def spinn(composition="treelstm", tracker="lstm", inputs="x tree", **options):
    options = {"cell": named(composition), "tracker": named(tracker), "size": 17, "tracker_size": 8} | options
    return graph(FIELDS, rnn=("recursion", inputs, options))[0]


def joined(node, *parts):
    """The node with these of its named outputs, side by side."""
    nodes = [node, *map(node.part, parts)]
    return nodes + graph({each.path: each.shape for each in nodes}, all=("concat", " ".join(n.path for n in nodes), {}))


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("composition", "tracker", "options"),
    [
        pytest.param("treelstm", "lstm", {}, marks=slow),
        ("childsum", "gru", {}),
        ("odd", "apart", {"inputs": "x topic tree"}),
        pytest.param("residual", "layer_norm_lstm", {"size": 19, "tracker_size": 19}, marks=slow),
        pytest.param("recursive", "mlstm", {"tracker_axes": {"head": 2}}, marks=slow),
        pytest.param("recursive", "selective_scan", {"size": 3, "tracker_size": 9}, marks=slow),
    ],
)
@pytest.mark.parametrize(("make", "threads", "training"), [(Layout.packed, 1, False), (Layout.padded, 2, True)])
def test_any_cells_match_the_reference(composition, tracker, options, make, threads, training):
    rng = np.random.default_rng(0)
    batch = random_batch(FIELDS, rng, [4, 1, 5, 3, 4], make)
    check(joined(spinn(composition, tracker, **options), "tracker", "transitions"), batch, rng, threads, training)


@pytest.mark.parametrize("output", ["h", "c", "transitions"])
def test_one_output_alone_and_with_buffers_reused(output):
    rng = np.random.default_rng(1)
    check([spinn(output=output)], random_batch(FIELDS, rng, [3, 5, 1]), rng, training=True, exact=False)


def test_rows_need_not_be_in_the_order_of_transitions():
    rng = np.random.default_rng(2)
    batch = random_batch(FIELDS, rng, [3, 2])
    batch.layouts["nodes"] = forest([np.array([-1, 0, 1, 1, 0]), np.array([1, -1, 1])])
    batch.values["tree"] = np.zeros(8, int)
    check(joined(spinn(), "tracker", "transitions"), batch, rng)


def test_a_trackers_dropout_acts_only_in_training():
    rng, node = np.random.default_rng(3), spinn(tracker="noisy")
    batch = random_batch(FIELDS, rng, [5, 4])
    network, values = check([node], batch, rng), []
    for training in (False, True, True):
        network.forward(batch, training)
        values.append(network.value("rnn"))
    assert node.op.mixes_examples and (values[1] == values[2]).all() and not np.allclose(values[0], values[1])


@pytest.mark.parametrize(
    ("options", "key", "words"),
    [
        ({"tracker": "treelstm"}, "tracker", "can't be a tracker"),
        ({"tracker": "luong"}, "tracker", "attends"),
        ({"tracker": "selective_scan"}, "tracker_size", "must equal its input's"),
        ({"tracker_axes": {"n": 2}}, "tracker_axes", "no axis 'n'"),
        ({"composition": "residual", "size": 19}, "tracker_size", "must be 19 wide, not 8"),
    ],
)
def test_a_tracker_that_does_not_fit_is_refused(options, key, words):
    with pytest.raises(InputError, match=words) as caught:
        spinn(**options)
    assert caught.value.key == key


def test_a_tracker_needs_words_and_its_options_need_a_tracker():
    with pytest.raises(InputError, match="must be at the leaves"):
        spinn().op.infer([vectors(NODES, 4)])
    with pytest.raises(InputError, match="tracker_size needs a tracker"):
        dataclasses.replace(spinn().op, tracker=None)


def plain_spinn(torch, w, words, moves=None):
    """One sentence, with Python lists for its stack and buffer. Gives each node's h, and each transition's scores."""

    def leaf(x):
        c = (w["W_i"] @ x + w["b_i"]).sigmoid() * (w["W_u"] @ x + w["b_u"]).tanh()
        return (w["W_o"] @ x + w["b_o"]).sigmoid() * c.tanh(), c

    def compose(left, right, tracked):
        def gate(own, children):
            below = w[f"L_{children}"] @ left[0] + w[f"R_{children}"] @ right[0]
            return w[f"W_{own}_branch"] @ tracked + below + w[f"b_{own}"]

        c = gate("i", "i").sigmoid() * gate("u", "u").tanh()
        c = c + gate("f", "l").sigmoid() * left[1] + gate("f", "r").sigmoid() * right[1]
        return gate("o", "o").sigmoid() * c.tanh(), c

    lstm = [torch.cat([w[f"tracker_{kind}_{gate}"] for gate in "ifuo"]) for kind in "WUb"]
    empty, state = (0 * w["b_i"],), [0 * w["tracker_b_i"][None]] * 2
    buffer, stack, nodes, scores, taken = [empty, *map(leaf, words.flip(0))], [empty, empty], [], [], []
    for step in range(2 * len(words) - 1):
        state = torch.lstm_cell(torch.cat([buffer[-1][0], stack[-1][0], stack[-2][0]])[None], state, *lstm, 0 * lstm[2])
        scores.append(w["W_transitions"] @ state[0][0] + w["b_transitions"])
        own = 0 if len(stack) < 4 else 1 if len(buffer) == 1 else int(scores[-1].argmax())
        taken.append(own if moves is None else moves[step])
        stack.append(compose(stack.pop(-2), stack.pop(), state[0][0]) if taken[-1] else buffer.pop())
        nodes.append(stack[-1][0])
    return torch.stack(nodes), torch.stack(scores), taken


def binary_batch(rng, lengths, words=None):
    trees = []
    for length in lengths:
        parents, stack, left = [], [], length
        while left or len(stack) > 1:
            if left and (len(stack) < 2 or rng.random() < 0.5):
                left -= 1
            else:
                parents[stack.pop()] = parents[stack.pop()] = len(parents)
            stack.append(len(parents))
            parents.append(-1)
        trees.append(np.array(parents))
    layouts = {"example": Layout.flat(len(lengths)), "words": Layout.packed(lengths), "nodes": forest(trees)}
    rows = layouts["nodes"].rows
    x = rng.normal(size=(sum(lengths), 19)).astype(np.float32) if words is None else words
    return Batch({"x": x, "tree": np.zeros(rows, int), "label": rng.integers(0, 5, rows)}, layouts)


@pytest.mark.parametrize("threads", [1, 2])
def test_values_and_gradients_match_a_plain_spinn_in_pytorch(threads):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(4)
    nodes = [rnn := spinn(), rnn.part("transitions")]
    nodes += graph(
        FIELDS | {each.path: each.shape for each in nodes},
        logits=("dense", "rnn", {"size": 5}),
        labels=("cross_entropy", "logits label", {}),
        parse=("transition_loss", "rnn.transitions tree", {"weight": 0.7}),
    )
    batch, weights = binary_batch(rng, [6, 1, 14, 2, 9]), random_weights(nodes, rng)
    network = Network(nodes, weights, threads, input_gradients=True)
    sums = network.accumulate([batch], 0)

    arrays = weights.arrays() | {"x": batch.values["x"]}
    w = {
        name.removeprefix("rnn."): torch.tensor(a, dtype=torch.float64, requires_grad=True)
        for name, a in arrays.items()
    }
    trees = batch.layouts["nodes"]
    moves = np.isin(np.arange(trees.rows), trees.parents).astype(int)
    pairs = zip(batch.layouts["words"].runs(), trees.runs())
    hs, scores, _ = zip(*(plain_spinn(torch, w, w["x"][words], moves[rows]) for words, rows in pairs))
    hs, scores, loss = torch.cat(hs), torch.cat(scores), torch.nn.functional.cross_entropy
    parse = loss(scores, torch.tensor(moves))
    (loss(hs @ w["logits.weight"].T + w["logits.bias"], torch.tensor(batch.values["label"])) + 0.7 * parse).backward()

    assert_close(network.value("rnn"), hs.detach())
    assert_close(network.value("rnn.transitions"), scores.detach())
    assert_close(sums["parse"][0] / sums["parse"][1], parse.item())
    assert_close(network.gradient("x"), w["x"].grad, 1e-4)
    for name, weight in weights.items():
        assert w[name.removeprefix("rnn.")].grad.any()
        assert_close(weight.gradient(), w[name.removeprefix("rnn.")].grad, 1e-4, name)


def parser_of(rng, composition="treelstm"):
    """With weights that make it both shift and reduce by choice."""
    scores = spinn(composition, output="transitions")
    node = dataclasses.replace(scores, op=scores.op.parser(), shape=vectors(NODES, 1))
    weights = random_weights([node], rng)
    weights["rnn.b_transitions"].set(np.zeros(2))
    for name in "ifou":
        weights[f"rnn.tracker_b_{name}"].set(np.zeros(8))
    return node, weights


def own_moves(node, weights, sentences, size, threads=1):
    network, rng, found = Network([node], weights, threads, keep=["rnn"]), np.random.default_rng(size), []
    for first in range(0, len(sentences), size):
        some = sentences[first : first + size]
        network.forward(batch := binary_batch(rng, list(map(len, some)), np.vstack(some)))
        found += [network.value("rnn")[run, 0].astype(int).tolist() for run in batch.layouts["nodes"].runs()]
    return found


def test_own_transitions_match_pytorch():
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(5)
    node, weights = parser_of(rng)
    sentences = [rng.normal(size=(length, 19)).astype(np.float32) for length in (7, 1, 2, 20, 11, 11)]
    w = {name.removeprefix("rnn."): torch.tensor(array) for name, array in weights.arrays().items()}
    expected = [plain_spinn(torch, w, torch.tensor(words))[2] for words in sentences]
    assert expected[-1] != expected[-2]
    assert own_moves(node, weights, sentences, 6) == expected


@pytest.mark.parametrize("composition", ["treelstm", "childsum"])
def test_no_batch_size_thread_count_or_given_tree_changes_a_parse(composition):
    rng = np.random.default_rng(6)
    node, weights = parser_of(rng, composition)
    sentences = [rng.normal(size=(length, 19)).astype(np.float32) for length in rng.integers(1, 30, 60)]
    alone = own_moves(node, weights, sentences, 1)
    assert len(set(map(tuple, alone))) > len(set(map(len, alone)))
    for size, threads in [(7, 1), (7, 3), (60, 2)]:
        assert own_moves(node, weights, sentences, size, threads) == alone


@pytest.mark.parametrize("bias", [(50, 0), (0, 50), (np.nan, np.nan)])
def test_only_legal_transitions_are_taken(bias):
    node, weights = parser_of(np.random.default_rng(7))
    weights["rnn.b_transitions"].set(np.array(bias))
    expected = [0, 0, 1, 0, 1, 0, 1] if bias[1] > 0 else [0, 0, 0, 0, 1, 1, 1]
    assert own_moves(node, weights, [np.ones((n, 19), np.float32) for n in (4, 1)], 2) == [expected, [0]]
