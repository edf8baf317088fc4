"""Treadle's matrix multiply beside NumPy's BLAS."""

import time
import timeit
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.measure import Bench
from ops.layers.dense import Dense
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout, Shape
from ops.runtime.program import Program

SHAPES = ["1x256x1024", "32x256x1024", "64x784x400", "2048x256x65", "2048x1024x1024"]


def blas_rate(rows: int, inputs: int, outputs: int) -> float:
    x, weight, out = (np.ones(shape, np.float32) for shape in [(rows, inputs), (inputs, outputs), (rows, outputs)])
    times = timeit.repeat(lambda: np.matmul(x, weight, out=out), number=1, repeat=30)
    return 2 * rows * inputs * outputs / float(np.median(times))


def own_rate(rows: int, inputs: int, outputs: int, threads: int) -> float:
    """With the weight already packed, as it is for all but the first multiply after an update."""
    shape, op = Shape(EXAMPLE, (inputs,)), Dense(size=outputs, bias=False)
    nodes = [Node("y", op, ("x",), (shape,), op.infer([shape]))]
    network = Network(nodes, Weights.create(nodes, 0), threads)
    network.forward(Batch({"x": np.ones((rows, inputs), np.float32)}, {EXAMPLE.name: Layout.flat(rows)}))
    program = Program(network._ran().plan.forward["y"], threads)
    return 2 * rows * inputs * outputs / float(np.median(timeit.repeat(program.run, number=1, repeat=30)))


def best_rates(bench: Bench, *sizes: int) -> list[float]:
    """Treadle's and BLAS's, in operations a second."""
    rates = []
    for measure in (partial(own_rate, *sizes, bench.threads), partial(blas_rate, *sizes)):
        time.sleep(0.5)  # until the other's threads have stopped spinning
        rates.append(max(measure() for _ in range(bench.repeats)))
    return rates


def multiply(bench: Bench, names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Shapes are ROWSxINPUTSxOUTPUTS."""
    kernel = next((found["architecture"] for found in threadpool_info() if "architecture" in found), "unknown")
    yield ["Rows x inputs x outputs", "Treadle, GFLOP/s", f"BLAS ({kernel} kernel), GFLOP/s"]
    for name in names or SHAPES:
        yield [name, *(f"{rate / 1e9:.0f}" for rate in best_rates(bench, *map(int, name.split("x"))))]
