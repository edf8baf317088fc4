"""Where the CPU lacks the instruction, the tile stands in for it, so these run anywhere."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch, Layout
from ops.runtime import cpu
from tests.ops.harness import WORDS, assert_close, cell, graph, ids, random_batch, random_weights, vectors


@pytest.fixture(params=["vectors", "matrix unit"])
def unit(request, monkeypatch):
    """Without a matrix unit, its kernels run as plain Python."""
    wanted = request.param == "matrix unit"
    if wanted and not cpu.has_matrix_unit():
        monkeypatch.setattr(cpu, "INTERPRET", True)
    monkeypatch.setattr(cpu, "has_matrix_unit", lambda: wanted)


def rounded(x):
    """To 8 significant bits, with ties to even."""
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs", "threads"),
    [(1, 1, 1, 1), (7, 150, 70, 2), (601, 19, 33, 3), (300, 1100, 130, 2), (40, 70, 1100, 3), (530, 64, 32, 1)],
)
def test_operands_are_rounded_and_sums_are_not(rows, inputs, outputs, threads, unit):
    rng = np.random.default_rng(0)
    nodes = graph({"x": vectors(EXAMPLE, inputs)}, y=("dense", "x", {"size": outputs}))
    weights, (x, d_y) = random_weights(nodes, rng), (rng.normal(size=(rows, n)).astype("f") for n in (inputs, outputs))
    network, weight = Network(nodes, weights, Compute(threads, "bfloat16"), input_gradients=True), weights["y.weight"]
    network.forward(Batch({"x": x}, {"example": Layout.flat(rows)}), True)
    assert_close(network.value("y"), rounded(x) @ rounded(weight.get()).T + weights["y.bias"].get())
    network.backward({"y": d_y})
    assert_close(network.gradient("x"), rounded(d_y) @ rounded(weight.get()))
    assert_close(weight.gradient(), rounded(d_y).T @ rounded(x))


def test_a_whole_model_stays_near_float32(unit):
    fields = {"tag": ids(WORDS, 19)}
    nodes = graph(
        fields,
        embed=("embedding", "tag", {"size": 20}),
        rnn=("recurrence", "embed", {"cell": cell("lstm"), "size": 20}),
        logits=("dense", "rnn", {"size": 19, "bias": False, "share": "embed"}),
        loss=("cross_entropy", "logits tag", {}),
    )
    batch, gradients = random_batch(fields, np.random.default_rng(1), [40, 90, 7, 66]), []
    for precision in ("float32", "bfloat16"):
        weights = random_weights(nodes, np.random.default_rng(2))
        Network(nodes, weights, Compute(2, precision)).accumulate([batch], 0)
        gradients.append(np.concatenate([weight.gradient().ravel() for weight in weights.values()]))
    assert 1e-4 < np.linalg.norm(gradients[1] - gradients[0]) / np.linalg.norm(gradients[0]) < 2e-2


@pytest.mark.parametrize(("head", "options"), [(32, {"causal": True}), (20, {"key_heads": 1}), (72, {"dropout": 0.1})])
def test_attention_stays_near_float32(head, options, monkeypatch):
    monkeypatch.setattr(cpu, "has_matrix_unit", lambda: False)
    fields = {"x": vectors(WORDS, 2 * head)}
    nodes = graph(fields, y=("attention", "x", {"heads": 2, **options}))
    batch = random_batch(fields, np.random.default_rng(1), [150, 17, 3, 49, 64])

    def results(precision):
        network = Network(nodes, Weights.create(nodes, 0), Compute(2, precision), input_gradients=True)
        network.forward(batch, True)
        y = network.value("y")
        network.backward({"y": np.random.default_rng(2).normal(size=y.shape)})
        return y, network.gradient("x"), *(network.weights[f"y.W_{name}"].gradient() for name in "qkv")

    for exact, rounded in zip(results("float32"), results("bfloat16"), strict=True):
        assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 1e-2


def test_a_batch_is_not_spoilt_by_what_a_larger_one_left_behind(unit):
    rng = np.random.default_rng(0)
    nodes = graph({"x": vectors(EXAMPLE, 37)}, y=("dense", "x", {"size": 37}))
    weights = random_weights(nodes, rng)
    network, weight = Network(nodes, weights, Compute(2, "bfloat16")), weights["y.weight"]
    for x in (np.full((90, 37), np.nan, "f"), rng.normal(size=(5, 37)).astype("f")):
        weight.zero_gradient()
        network.forward(Batch({"x": x}, {"example": Layout.flat(len(x))}), True)
        found = network.value("y")
        network.backward({"y": x})
    assert_close(found, rounded(x) @ rounded(weight.get()).T + weights["y.bias"].get())
    assert_close(weight.gradient(), rounded(x).T @ rounded(x))


@pytest.mark.slow
@pytest.mark.skipif(not cpu.X86, reason="it compiles for another x86 processor")
def test_a_processor_with_the_instruction_gets_it():
    script = """
from ops.kernels.bfloat16 import multiply_paired
from ops.runtime import cache
kinds = ("float32:2", "float32:2", "uint32:2", "float32:2", "int64", "int64", "uint32:2", "int64:2")
code = cache._compile(multiply_paired, kinds)
# EVEX, the prefix F3, 512 bits, and the opcode of vdpbf16ps.
fives = (code[at : at + 5] for at in range(len(code) - 4))
print(sum((a, c & 3, d & 0x60, e) == (0x62, 2, 0x40, 0x52) for a, _, c, d, e in fives))
"""
    settings = {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": "+avx512f,+avx512bf16,+avx2,+fma"}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True, timeout=300)
    assert int(done.stdout) >= 24, done.stderr
