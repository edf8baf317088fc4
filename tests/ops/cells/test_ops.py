"""Ops and losses in YAML: the shipped ones against PyTorch, and each rule of the language that no reference checks."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Clock, Layout, Shape
from tests.ops.cells.test_random_ops import agrees_with_onnx_runtime
from tests.ops.harness import NODES, WORDS, assert_close, check, graph, ids, random_batch, random_weights, vectors

FIELDS = {
    "x": vectors(EXAMPLE, 6),
    "y": vectors(EXAMPLE, 6),
    "counts": vectors(EXAMPLE, 6),
    "one": vectors(EXAMPLE, 1),
    "two": vectors(EXAMPLE, 2),
    "label": ids(EXAMPLE, 6),
    "words": vectors(WORDS, 6),
    "tag": ids(WORDS, 6),
}


def batch_of(lengths=(3, 1, 2, 4), make=Layout.packed):
    batch = random_batch(FIELDS, np.random.default_rng(0), list(lengths), make)
    batch.values["counts"] = np.floor(np.abs(batch.values["counts"]) * 4)
    return batch


def network_of(op, inputs, **options):
    nodes = graph(FIELDS, node=(op, inputs, options))
    return Network(nodes, Weights.create(nodes, 0), input_gradients=True)


def torch_forms(torch):
    F, D = torch.nn.functional, torch.distributions

    def focal(x, label):
        plain = F.cross_entropy(x, label, reduction="none")
        return (1 - (-plain).exp()) ** 2 * plain

    def distillation(x, y):
        return 4 * F.kl_div((x / 2).log_softmax(1), (y.detach() / 2).softmax(1), reduction="none").sum(1)

    return {
        "focal": focal,
        "poisson": lambda x, counts: -D.Poisson(x.exp()).log_prob(counts).mean(1),
        "negative_binomial": lambda x, y, counts: (
            -D.NegativeBinomial((-y).exp(), logits=x + y).log_prob(counts).mean(1)
        ),
        "gaussian": lambda x, one, y: -D.Normal(x, (one / 2).exp()).log_prob(y).mean(1),
        "distillation": distillation,
        "contrastive": lambda x, y: -(20 * F.normalize(x) @ F.normalize(y).T).log_softmax(1).diag(),
        "mae": lambda x, y: (x - y).abs().mean(1),
        "huber": lambda x, y: F.huber_loss(x, y, reduction="none").mean(1),
        "smape": lambda x, y: (2 * (x - y).abs() / (x.abs() + y.abs())).mean(1),
        "rms_norm": lambda x: F.rms_norm(x, (6,), eps=1e-5),
        "rescale": lambda x, two: two[:, :1] + two[:, 1:] * x,
        "add": lambda x, y, one: x + y + one,
        "multiply": lambda x, y: x * y,
        "sigmoid": lambda x: x.sigmoid(),
        "gelu_exact": lambda x: F.gelu(x),
    }


@pytest.mark.parametrize(
    "name",
    [
        "focal",
        "poisson",
        "negative_binomial",
        "gaussian",
        "distillation",
        "contrastive",
        "mae",
        "huber",
        "smape",
        "rms_norm",
        "rescale",
        "add",
        "multiply",
        "sigmoid",
        "gelu_exact",
    ],
)
def test_a_shipped_op_agrees_with_pytorch(name):
    torch = pytest.importorskip("torch")
    theirs = torch_forms(torch)[name]
    inputs = theirs.__code__.co_varnames[: theirs.__code__.co_argcount]
    network, batch = network_of(name, " ".join(inputs)), batch_of()
    tensors = [torch.tensor(batch.values[each], requires_grad=each not in ("label", "counts")) for each in inputs]
    expected = theirs(*tensors).reshape(4, -1)
    seed = np.random.default_rng(1).normal(size=expected.shape).astype(np.float32)
    expected.backward(torch.tensor(seed))
    network.forward(batch)
    network.backward({"node": seed})
    assert_close(network.value("node"), expected.detach(), 2e-5)
    for each, tensor in zip(inputs, tensors):
        if tensor.requires_grad:
            assert_close(
                network.gradient(each), 0 * tensor.detach() if tensor.grad is None else tensor.grad, 2e-5, each
            )


def test_no_nan_leaks_from_a_branch_a_row_of_padding_or_an_unlabelled_row(uncompiled):
    definition = {
        "inputs": ["x", "target"],
        "matrices": ["W"],
        "vectors": {"b": 1},
        "equations": {"root": "W @ sqrt(x * x) ** 0.3 / sqrt(sum(x * x, size))"},
        "loss": "sum(where(x > 0, b * log(x), root) * target, size)",
    }
    batch = batch_of(make=Layout.padded)
    batch.values["tag"][0] = -1
    network = check(graph(FIELDS, node=(definition, "words tag", {})), batch, np.random.default_rng(0), tolerance=1e-4)
    assert network.value("node")[0] == 0 and not network.gradient("words")[0].any()


def test_a_class_is_never_stored_as_a_one_hot_array():
    fields = {"x": vectors(EXAMPLE, 50_000), "label": ids(EXAMPLE, 50_000)}
    nodes = graph(fields, node=("loss", "x label", {"formula": "-sum(target * log_softmax(x, size), size)"}))
    network = Network(nodes, {})
    network.prepare(random_batch(fields, np.random.default_rng(0), [1] * 64), training=True)
    assert network._steps[True].plan.memory.bytes["node"] < 2 * 4 * 50_000  # one row, for index(size)


def test_noise_depends_on_the_seed_and_the_step_and_is_its_mean_in_evaluation():
    fields = {"x": vectors(EXAMPLE, 4000)}
    batch = random_batch(fields, np.random.default_rng(0), [1] * 5)
    batch.values["x"][...] = 0

    def drawn(formula, training=True, step=0, seed=0):
        network = Network(graph(fields, node=("formula", "x", {"formula": formula})), {}, seed=seed)
        network.forward(batch, training, step)
        return network.value("node")

    normal, uniform = drawn("x + normal()"), drawn("x + uniform()")
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03 and abs((normal**4).mean() - 3) < 0.2
    assert 0 < uniform.min() < uniform.max() < 1 and abs(uniform.var() - 1 / 12) < 0.003
    assert (normal == drawn("x + normal()")).all()
    for other in (drawn("x + normal()", step=1), drawn("x + normal()", seed=1), np.roll(normal, 1, 0)):
        assert abs(np.corrcoef(normal.ravel(), other.ravel())[0, 1]) < 0.03
    assert (drawn("x + normal() + uniform() + training", training=False) == 0.5).all()
    assert np.ptp(drawn("x + normal([])"), axis=1).max() == 0
    assert np.ptp(drawn("x + (1 + sum(x, size)) * normal()"), axis=1).min() > 1


@pytest.mark.parametrize(
    "formula",
    ["x + sqrt(y) * normal() / 2", "x + y * (2 * uniform() - 1)", "x * exp(y * normal())", "x - y * log(uniform())"],
)
def test_each_element_has_its_own_draw_whatever_scales_the_noise(formula, uncompiled):
    network, batch = network_of("formula", "x one", formula=formula), batch_of()
    batch.values["x"][...] = batch.values["one"][...] = 1
    network.forward(batch, training=True)
    assert len(np.unique(network.value("node"))) == 4 * 6
    assert network_of("formula", "x one", formula="sum(x, size) + y * normal()").shapes["node"].width == 1


@pytest.mark.parametrize("make", [Layout.packed, Layout.padded])
def test_attended_inputs_that_meet_are_read_side_by_side(make, uncompiled):
    batch = batch_of(make=make)
    cox = {
        "inputs": ["risk", "time", "risks", "times"],
        "attends": {"risks": "batch", "times": "batch"},
        "loss": "log(sum(where(own(times), 1, times > time) * exp(mean(risks, size)), times)) - mean(risk, size)",
    }
    network = network_of(cox, "x one x one")
    network.forward(batch)
    risk, time = batch.values["x"].mean(1), batch.values["one"]
    assert_close(network.value("node")[:, 0], np.log((time <= time.T) @ np.exp(risk)) - risk)
    check(list(network.nodes.values()), batch, np.random.default_rng(0))

    options = {"formula": "sum(softmax(sum(x * y, size), y) * z, z)", "attends": ["y", "z"]}
    nodes = graph(FIELDS, node=("formula", "words words tag", options))
    check(nodes, batch, np.random.default_rng(0))
    agrees_with_onnx_runtime(nodes, FIELDS, np.random.default_rng(0))
    with pytest.raises(InputError, match="combines y .* and z .* different rows"):
        graph(FIELDS | {"tree": vectors(NODES, 6)}, node=("formula", "x words tree", options))


def test_a_vector_beside_an_image_is_repeated_for_each_pixel(uncompiled):
    fields = FIELDS | {"image": Shape(EXAMPLE, (6, 3, 2))}
    rng = np.random.default_rng(0)
    batch = random_batch(fields, rng, [1, 1, 1])
    nodes = graph(fields, node=("formula", "x image label", {"formula": "x * y + z"}))
    network = check(nodes, batch, rng)
    x, image, label = (batch.values[name] for name in ("x", "image", "label"))
    assert_close(network.value("node"), x[..., None, None] * image + np.eye(6)[label][..., None, None])
    agrees_with_onnx_runtime(nodes, fields, rng)
    with pytest.raises(InputError, match="Or put a flatten before it"):
        graph(fields, node=("focal", "image label", {}))


def test_size_is_the_inputs_width_where_its_axes_divide_size(uncompiled):
    groups = {"axes": {"g": 2, "c": "size // g"}, "inputs": {"x": ["g", "c"]}, "output": "x - mean(x, c)"}
    network, batch = network_of(groups, "x"), batch_of()
    network.forward(batch)
    x = batch.values["x"].reshape(4, 2, 3)
    assert_close(network.value("node"), (x - x.mean(2, keepdims=True)).reshape(4, 6))


def test_a_scheduled_option_follows_the_clock_and_evaluation_keeps_its_last_value(uncompiled):
    network, batch = network_of({"options": {"t": 1}, "output": "t * x"}, "x", t="2 + step * progress"), batch_of()
    for clock, training, factor in [(None, True, 2), (Clock(8, 0, 0.5), True, 6), (Clock(100, 0, 1), False, 6)]:
        network.clock = clock
        network.forward(batch, training)
        assert_close(network.value("node"), factor * batch.values["x"])
    assert network.weights["node.t"].get() == 6


def test_a_loss_is_weighted_by_the_clock_and_by_each_example(uncompiled):
    def trained(batch, weight):
        network = network_of("cross_entropy", "words tag", weight=weight)
        network.clock = Clock(step=50)
        return network.accumulate([batch], 0)["node"], network.gradient("words"), network

    batch = batch_of(make=Layout.padded)
    _, plain, network = trained(batch, 1)
    losses = network.value("node")[:, 0]
    batch.weights = np.array([2, 0, 0.5, 1], np.float32)
    rows = np.repeat(batch.weights, 4) * batch.layouts["words"].mask
    (total, count), gradient, network = trained(batch, "min(1, step / 500)")
    assert (total, count) == pytest.approx((losses @ rows, rows.sum())) == network.losses()["node"]
    assert_close(gradient, 0.1 * plain * 10 / count * rows[:, None])
    assert network.nodes["node"].op.reported_weight == 1


def test_initial_values_and_frozen_weights(uncompiled):
    definition = {
        "axes": {"n": 3},
        "matrices": {"W": {"axes": ["n"], "value": "10 * index(n) + index(fan_in) / fan_in"}},
        "vectors": {"A": {"axes": ["size", "n"], "value": "index(n) - index(size)"}, "b": "5 + uniform()"},
        "frozen": ["W", "b"],
        "output": "sum(A * (W @ x), n) * b",
    }
    network = network_of(definition, "x")
    weights = network.weights.arrays()
    assert_close(weights["node.W"], 10 * np.arange(3)[:, None] + np.arange(6) / 6)
    assert_close(weights["node.A"], (np.arange(3) - np.arange(6)[:, None]).ravel())
    assert len(set(weights["node.b"])) == 6 and (np.floor(weights["node.b"]) == 5).all()
    network.forward(batch_of(), training=True)
    network.backward({"node": 1.0})
    assert [name for name, weight in network.weights.items() if weight.gradient().any()] == ["node.A"]


def test_a_weight_that_only_training_uses_still_exists(uncompiled):
    made = Cell.from_mapping(
        "noisy",
        {
            "state": ["h"],
            "matrices": ["W", "N", "T", "G"],
            "equations": {"h": "tanh(W @ x + (N @ x) * normal() + training * (T @ x) + (G @ x > 0) * prev.h)"},
        },
    )
    nodes = graph(FIELDS, node=("recurrence", "words", {"cell": made, "size": 4}))
    assert list(random_weights(nodes, np.random.default_rng(0))) == ["node.W", "node.N", "node.T", "node.G"]
    check(nodes, batch_of(), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("op", "inputs", "options", "words"),
    [
        (
            "loss",
            "x y",
            {"formula": "(x - y) ** 2"},
            r"`loss: \(x - y\) \*\* 2` has the axes \[size\].* sum\(..., size\)",
        ),
        ("formula", "x two", {"formula": "x * y"}, r"`output: x \* y` must have the same size"),
        ("formula", "x", {"formula": "sum(sum(x, size), size)"}, "axes clash in `output: sum"),
        ("formula", "x", {"formula": "x if x else 0"}, r"where\(CONDITION"),
        ("focal", "two label", {}, "2 scores, but target has 6 classes"),
        ("focal", "x label", {"gamma": -1}, "gamma must be at least 0"),
        ("focal", "x label", {"gamma": "stepp"}, "Did you mean 'step'"),
        ("mse", "one y", {}, "must be 1 wide"),
        ("contrastive", "words words", {}, "one row for each example"),
        ({"loss": "sum(x * target, size)", "prediction": "x * target"}, "x y", {}, "can't read the target"),
        ({"options": {"input": 1}, "output": "x * input"}, "x", {}, "reserved"),
        ({"vectors": {"b": "index(n)"}, "axes": {"n": 2}, "output": "x + b"}, "x", {}, "varies along 'n'"),
    ],
)
def test_a_mistake_shows_the_equation_and_the_fix(op, inputs, options, words):
    with pytest.raises(InputError, match=words):
        network_of(op, inputs, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "definition"),
    [
        (  # a scan
            "recurrence",
            "words",
            {
                "axes": {"n": 3},
                "state": {"s": ["size", "n"]},
                "output": "y",
                "matrices": {"W": ["n"]},
                "equations": {
                    "s": "cos(index(n)) * prev.s + where(x > 0, log(x), x) * (W @ x) + normal()",
                    "y": "max(s, n) - min(s, n) + logsumexp(s, n) + stop_gradient(x) * sum(log_softmax(s, n), n)",
                },
            },
        ),
        (  # a season of three steps, picked by a counter
            "recurrence",
            "words",
            {
                "axes": {"period": 3},
                "state": {"season": ["size", "period"], "t": []},
                "output": "y",
                "matrices": ["U"],
                "equations": {
                    "t": "where(prev.t > period - 1.5, 0, floor(prev.t + 1.5))",
                    "now": "index(period) == floor(prev.t + 0.5)",
                    "y": "tanh(x + U @ sum(now * prev.season, period))",
                    "season": "where(now, y, prev.season)",
                },
            },
        ),
        (
            "recursion",
            "words tree",
            {
                "state": ["h"],
                "matrices": ["W", "U"],
                "equations": {"h": "tanh(W @ x + U @ max(child.h) + mean(sin(child.h)) - min(2 * child.h))"},
            },
        ),
    ],
)
def test_cells_have_the_same_functions(op, inputs, definition, uncompiled):
    fields = FIELDS | {"tree": ids(NODES, 1)}
    nodes = graph(fields, node=(op, inputs, {"cell": Cell.from_mapping("mine", definition), "size": 6}))
    rng = np.random.default_rng(0)
    check(nodes, random_batch(fields, rng, [5, 1, 3], most_children=3), rng, tolerance=1e-4)


def test_the_top_two_experts_and_an_output_beside_them():
    definition = {
        "axes": {"expert": 5},
        "matrices": {"W": ["size", "expert"], "G": ["expert"]},
        "vectors": {"b": 0},
        "equations": {
            "score": "1.7 * tanh(G @ x) + b",
            "second": "max(where(score == max(score, expert), -1e30, score), expert)",
            "gate": "softmax(where(score >= second, score, -1e30), expert)",
        },
        "output": "sum(gate * (W @ x), expert)",
    }
    [node] = graph(FIELDS, node=(definition, "words", {}))
    nodes = [node, node.part("gate")]
    nodes += graph(FIELDS | {each.path: each.shape for each in nodes}, both=("concat", "node node.gate", {}))
    network = check(nodes, batch_of([9, 8, 7]), np.random.default_rng(0), tolerance=1e-4)
    assert (np.count_nonzero(network.value("node.gate") > 1e-20, axis=1) == 2).all()
