"""Optimisers as equations, against PyTorch's."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.network.optimizer import Optimizer
from ops.network.optimizer_config import OptimizerConfig
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Shape
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import graph

NODES = graph(
    {"word": Shape(EXAMPLE, (), classes=9)},
    embed=("embedding", "word", {"size": 7}),
    wide=("dense", "embed", {"size": 19}),
    narrow=("dense", "wide", {"size": 5}),
)
MOMENTS = {"m": "b1 * prev.m + (1 - b1) * g", "v": "b2 * prev.v + (1 - b2) * g**2"}
BETAS = {"b1": 0.9, "b2": 0.999}


def own(state, options=BETAS, **equations):
    return OptimizerConfig(options=options, state=state.split(), equations=equations)


# None of these is shipped. By the name of PyTorch's class, with its options.
UNSHIPPED = {
    "Adamax": (
        {},
        own("m u", m=MOMENTS["m"], u="max(b2 * prev.u, abs(g) + 1e-8)", w="prev.w - lr / (1 - b1**step) * m / u"),
    ),
    "Adadelta": (
        {},
        own(
            "v u",
            {"b2": 0.9},
            w="prev.w - lr * d",
            d="sqrt(prev.u + 1e-6) / sqrt(v + 1e-6) * g",
            v=MOMENTS["v"],
            u="b2 * prev.u + (1 - b2) * d * d",
        ),
    ),
    "Adam": (
        {"amsgrad": True},
        own(
            "m v top",
            **MOMENTS,
            top="max(prev.top, v)",
            w="prev.w - lr * m / (1 - b1**step) / ((top / (1 - b2**step))**0.5 + 1e-8)",
        ),
    ),
    "RAdam": (
        {},
        own(
            "m v",
            **MOMENTS,
            most="2 / (1 - b2) - 1",
            rho="most - 2 * step * b2**step / (1 - b2**step)",
            r="sqrt((rho - 4) * (rho - 2) * most / ((most - 4) * (most - 2) * rho))",
            w="prev.w - lr * m / (1 - b1**step) * where(rho > 5, r * sqrt(1 - b2**step) / (sqrt(v) + 1e-8), 1)",
        ),
    ),
    "NAdam": (
        {},
        own(
            "m v product",
            **MOMENTS,
            mu="b1 * (1 - 0.5 * exp(log(0.96) * step * 0.004))",
            later="b1 * (1 - 0.5 * 0.96**((step + 1) * 0.004))",
            product="where(step == 1, 1, prev.product) * mu",
            scale="sqrt(v / (1 - b2**step)) + 1e-8",
            w="prev.w - lr * ((1 - mu) / (1 - product) * g + later / (1 - product * later) * m) / scale",
        ),
    ),
    "Rprop": (
        {},
        own(
            "last pace",
            turn="sign(g * prev.last)",
            pace="min(50, max(1e-6, where(step == 1, lr, prev.pace) * where(turn > 0, 1.2, where(turn < 0, 0.5, 1))))",
            last="where(turn < 0, 0, g)",
            w="prev.w - pace * sign(last)",
        ),
    ),
}


def steps(config, lr=0.01, count=10, threads=2):
    """Return the first weights, each step's gradients, and the last weights."""
    weights = Weights.create(NODES, 0)
    optimizer = Optimizer(config, weights, NODES, threads)
    first = weights.arrays()
    random = np.random.default_rng(0)
    gradients = [
        {name: random.normal(size=each.shape).astype("f") for name, each in first.items()} for _ in range(count)
    ]
    for each in gradients:
        for name, gradient in each.items():
            weights[name].add_gradient(gradient)
        optimizer.step(lr)
    assert not any(weight.gradient().any() for weight in weights.values())
    return first, gradients, weights.arrays()


def by_torch(make, first, gradients):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(first, requires_grad=True)
    optimizer = make(torch.optim, [tensor])
    for gradient in gradients:
        tensor.grad = torch.tensor(gradient)
        optimizer.step()
    return tensor.detach().numpy()


@pytest.mark.parametrize("name", UNSHIPPED)
def test_optimizers_of_one_s_own_agree_with_pytorch(name):
    options, config = UNSHIPPED[name]
    first, gradients, found = steps(config)
    for key in first:
        expected = by_torch(
            lambda optim, w: getattr(optim, name)(w, lr=0.01, **options), first[key], [each[key] for each in gradients]
        )
        np.testing.assert_allclose(found[key] - first[key], expected - first[key], atol=2e-6, rtol=1e-3)


def test_muon_is_pytorch_s_for_matrices_and_adamw_for_the_rest():
    first, gradients, found = steps(named_optimizer("muon"))
    for key in first:
        own_gradients = [each[key] for each in gradients]
        if key in ("wide.weight", "narrow.weight"):
            expected = by_torch(lambda optim, w: optim.Muon(w, lr=0.01), first[key], own_gradients)
            # PyTorch orthogonalises in bfloat16.
            assert np.linalg.norm(found[key] - expected) < 0.03 * np.linalg.norm(expected - first[key])
        else:
            expected = by_torch(lambda optim, w: optim.AdamW(w, lr=0.0015, weight_decay=0.1), first[key], own_gradients)
            np.testing.assert_allclose(found[key], expected, atol=2e-6)


def test_lion_follows_its_paper():
    first, gradients, found = steps(named_optimizer("lion", weight_decay=0.5))
    for key, w in first.items():
        m = 0
        for g in (each[key] for each in gradients):
            w = w - 0.01 * (np.sign(0.9 * m + 0.1 * g) + 0.5 * w)
            m = 0.99 * m + 0.01 * g
        np.testing.assert_allclose(found[key], w, atol=1e-5)


def test_norms_give_a_trust_ratio():
    first, [gradients], found = steps(own("", w="prev.w - lr * (norm(prev.w) + 1) / norm(g) * g"), count=1)
    for key, w in first.items():
        ratio = (np.linalg.norm(w) + 1) / np.linalg.norm(gradients[key])
        np.testing.assert_allclose(found[key], w - 0.01 * ratio * gradients[key], atol=1e-6)


def test_noise_is_new_at_each_step_and_the_same_on_any_threads():
    config = own("", w="prev.w + normal()")
    first, _, found = steps(config, count=16)
    walked = np.concatenate([(found[key] - first[key]).ravel() for key in first])
    assert abs(walked.mean()) < 0.7 and 3.5 < walked.std() < 4.5
    np.testing.assert_equal(steps(config, count=16, threads=1)[2], found)


def test_spare_lanes_stay_zero_whatever_the_equations_give_them():
    weights = Weights.create(NODES, 0)
    Optimizer(own("", w="prev.w + 1"), weights, NODES).step(0.1)
    data = weights["wide.weight"].data
    assert not np.lib.stride_tricks.as_strided(data, (len(data), 20))[:, 19].any()


@pytest.mark.parametrize(
    ("config", "by_rows", "states"),
    [
        (named_optimizer("sgd"), True, []),
        (named_optimizer("sgd", weight_decay=0.1), False, []),
        (named_optimizer("sgd", momentum=0.5), False, ["velocity"]),
        (named_optimizer("adagrad"), True, ["squares"]),
        (named_optimizer("rmsprop"), False, ["squares"]),
        (named_optimizer("adam", sparse=True), True, ["mean", "squares"]),
        (named_optimizer("muon"), False, ["mean", "squares"]),
        (own("", w="prev.w - lr * sign(g)"), True, []),
    ],
)
def test_a_table_is_updated_by_rows_where_that_changes_nothing_and_idle_states_are_not_stored(config, by_rows, states):
    weights = Weights.create(NODES, 0)
    optimizer = Optimizer(config, weights, NODES)
    table = weights["embed.weight"]
    assert (optimizer._updates[table].span is table.touched_span) == by_rows
    assert [key.partition("/")[2] for key in optimizer.state() if key.startswith("embed")] == states


@pytest.mark.parametrize(
    ("state", "equations", "problem", "key"),
    [
        ("m", {"m": "g"}, "no equation for `w`", "equations"),
        ("m", {"w": "prev.w"}, "needs an equation", "state"),
        ("", {"w": "w - lr * g"}, "prev.w", "equations.w"),
        ("", {"w": "prev.w - rate * g"}, "'rate' is not defined", "equations.w"),
        ("", {"w": "prev.m"}, "not a state", "equations.w"),
        ("", {"w": "left.w"}, "reads only prev", "equations.w"),
        ("", {"w": "mean(g)"}, "element-wise", "equations.w"),
        ("", {"w": "dropout(g, 0.5)"}, "element-wise", "equations.w"),
        ("", {"g": "1", "w": "prev.w"}, "already has a meaning", "equations"),
        ("", {"w": "__import__('os')"}, "no function", "equations.w"),
    ],
)
def test_bad_equations_name_their_place(state, equations, problem, key):
    with pytest.raises(InputError, match=problem) as caught:
        own(state, **equations)
    assert caught.value.key == key
