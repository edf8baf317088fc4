import math

import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch, Layout
from tests.ops.harness import graph, reference, vectors

SPAN = np.concatenate([np.linspace(-30, 30, 60001), np.geomspace(1e-30, 80, 2000), -np.geomspace(1e-30, 80, 2000)])


@pytest.mark.parametrize(
    "text",
    [
        "tanh(x)",
        "sigmoid(x)",
        "exp(x)",
        "log(x)",
        "softplus(x)",
        "relu(x)",
        "erf(x)",
        "max(x, 1)",
        "log1p(x)",
        "floor(x)",
        "sign(x)",
        "(x >= 1) + 2 * (x < -3) + 4 * (x != 0)",
        "where(x > 0, log(x), 7)",
    ],
)
def test_relative_error_infinities_and_nan(text):
    x = np.append(SPAN, [np.nan, np.inf, -np.inf, 0, 1e30, -1e30]).astype(np.float32)[None]
    nodes, layouts = (
        graph({"x": vectors(EXAMPLE, x.size)}, f=("formula", "x", {"formula": text})),
        {"example": Layout.flat(1)},
    )
    network = Network(nodes, {})
    network.forward(Batch({"x": x}, layouts))
    np.testing.assert_allclose(network.value("f"), reference(nodes, {"x": x.astype(float)}, layouts)["f"], rtol=1e-6)


@pytest.mark.parametrize("text", ["tanh(x)", "sigmoid(x)", "exp(x)", "softplus(x)"])
def test_bfloat16_has_rougher_exponentials(text):
    x = np.append(SPAN, [np.nan, np.inf, -np.inf, 0, 1e30, -1e30]).astype(np.float32)[None]
    nodes = graph({"x": vectors(EXAMPLE, x.size)}, f=("formula", "x", {"formula": text}))
    layouts = {"example": Layout.flat(1)}
    network = Network(nodes, {}, Compute(1, "bfloat16"))
    network.forward(Batch({"x": x}, layouts))
    np.testing.assert_allclose(network.value("f"), reference(nodes, {"x": x.astype(float)}, layouts)["f"], rtol=1e-3)


def test_the_exact_gelu_and_its_slope():
    x = np.append(SPAN, [1e15, -1e15]).astype(np.float32)[None]
    network = Network(graph({"x": vectors(EXAMPLE, x.size)}, f=("gelu_exact", "x", {})), {}, input_gradients=True)
    network.forward(Batch({"x": x}, {"example": Layout.flat(1)}))
    network.backward({"f": 1.0})
    exact = x.astype(float)
    share = np.vectorize(math.erfc)(-exact / math.sqrt(2)) / 2
    assert (np.abs(network.value("f") - exact * share) <= 4e-7 * np.abs(exact)).all()
    slope = share + exact * np.exp(-exact * exact / 2) / math.sqrt(2 * math.pi)
    np.testing.assert_allclose(network.gradient("x"), slope, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("sin", np.linspace(-10_000, 10_000, 200_001)),
        ("cos", np.linspace(-10_000, 10_000, 200_001)),
        ("lgamma", np.concatenate([np.geomspace(1e-6, 1e6, 5000), np.arange(-9.75, 0, 0.5)])),
    ],
)
def test_absolute_error_and_slope(name, x):
    x = x.astype(np.float32)[None]
    nodes = graph({"x": vectors(EXAMPLE, x.size)}, f=("formula", "x", {"formula": f"{name}(x)"}))
    network = Network(nodes, {}, input_gradients=True)
    network.forward(Batch({"x": x}, {"example": Layout.flat(1)}))
    network.backward({"f": 1.0})
    exact = np.vectorize(getattr(math, name))
    x = x.astype(float)
    np.testing.assert_allclose(network.value("f"), exact(x), rtol=1e-6, atol=3e-6 if name == "lgamma" else 1e-6)
    step = 1e-5 * (np.abs(x) if name == "lgamma" else 1)
    slope = (exact(x + step) - exact(x - step)) / (2 * step)
    np.testing.assert_allclose(network.gradient("x"), slope, rtol=1e-5, atol=2e-6)
