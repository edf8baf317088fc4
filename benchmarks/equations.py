"""Ops and losses in YAML, beside PyTorch and beside the hand-written cross-entropy: `python -m benchmarks.equations`.

Each side takes whole training steps with Adam, on the same made-up batch of the same model. Run it on a quiet machine.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Clock, Layout, Shape
from runner.base.paths import SHIPPED
from runner.base.yaml_files import load_yaml
from runner.graph.build import build_graph
from runner.graph.optimizers import named_optimizer

ROWS, PIXELS, WIDTH, EXPERTS, CLASSES, MANY_CLASSES = 128, 784, 128, 4, 10, 50_000
MIXTURE = {
    "axes": {"expert": EXPERTS},
    "matrices": {"W": ["size", "expert"], "W_gate": ["expert"]},
    "output": "sum(softmax(W_gate @ x, expert) * tanh(W @ x), expert)",
}
MIXTURES = {
    "ops": {"mixture": MIXTURE},
    "nodes": {
        "first": {"op": "mixture", "input": "x"},
        "second": {"op": "mixture", "input": "first"},
        "logits": {"op": "dense", "input": "second", "size": CLASSES},
        "loss": {"op": "cross_entropy", "input": "logits", "target": "label"},
    },
}
RNG = np.random.default_rng(0)
# As in MNIST, four fifths of the pixels are zero.
IMAGES = {"image": (RNG.random((ROWS, 1, 28, 28)) * (RNG.random((ROWS, 1, 28, 28)) < 0.2)).astype(np.float32)}
POINTS = {"x": RNG.standard_normal((ROWS, WIDTH), np.float32), "label": np.arange(ROWS) % CLASSES}
Step = Callable[[], object]


def network_of(
    model: dict[str, Any], values: dict[str, Any], classes: int, threads: int, **options: Any
) -> tuple[Network, Batch]:
    fields = {name: Shape(EXAMPLE, x.shape[1:], classes if x.ndim == 1 else None) for name, x in values.items()}
    nodes = list(build_graph(model, fields).nodes.values())
    return Network(nodes, Weights.create(nodes, 0), threads, **options), Batch(
        values, {EXAMPLE.name: Layout.flat(ROWS)}
    )


def treadle_step(model: dict[str, Any], values: dict[str, Any], threads: int) -> Step:
    network, batch = network_of(model, values, CLASSES, threads)
    optimizer = Optimizer(named_optimizer(), network.weights, network.nodes.values(), threads)

    def step() -> None:
        network.clock = Clock(optimizer.steps)
        optimizer.train(network, [batch], optimizer.steps, 1e-3)

    return step


def torch_vae() -> tuple[list[Any], Callable[[], Any]]:
    import torch
    from torch.nn import Linear
    from torch.nn import functional as F

    layers = [Linear(PIXELS, 400), Linear(400, 20), Linear(400, 20), Linear(20, 400), Linear(400, PIXELS)]
    encoder, to_mean, to_log_var, decoder, to_logits = layers
    pixels = torch.from_numpy(IMAGES["image"]).flatten(1)

    def loss() -> Any:
        hidden = encoder(pixels).relu()
        mean, log_var = to_mean(hidden), to_log_var(hidden)
        logits = to_logits(decoder(mean + (log_var / 2).exp() * torch.randn_like(mean)).relu())
        kl = (log_var.exp() + mean**2 - 1 - log_var).sum() / 2
        return (F.binary_cross_entropy_with_logits(logits, pixels, reduction="sum") + kl) / ROWS

    return layers, loss


def torch_mixtures() -> tuple[list[Any], Callable[[], Any]]:
    import torch
    from torch.nn import Linear
    from torch.nn import functional as F

    experts = [Linear(WIDTH, EXPERTS * WIDTH, bias=False) for _ in range(2)]
    gates = [Linear(WIDTH, EXPERTS, bias=False) for _ in range(2)]
    head = Linear(WIDTH, CLASSES)
    points, labels = map(torch.from_numpy, POINTS.values())

    def loss() -> Any:
        x = points
        for expert, gate in zip(experts, gates, strict=True):
            x = (gate(x).softmax(1)[..., None] * expert(x).tanh().view(ROWS, EXPERTS, WIDTH)).sum(1)
        return F.cross_entropy(head(x), labels)

    return [*experts, *gates, head], loss


def torch_step(make: Callable[[], tuple[list[Any], Callable[[], Any]]], threads: int, compiled: bool) -> Step:
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    layers, loss = make()
    loss = torch.compile(loss) if compiled else loss
    optimizer = torch.optim.Adam([weight for layer in layers for weight in layer.parameters()], 1e-3, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def cross_entropy_step(loss: dict[str, Any], threads: int) -> Step:
    """Return the forward and backward kernels of the loss alone, without the copying of its 50,000 scores a row."""
    values = {"x": RNG.standard_normal((ROWS, MANY_CLASSES), np.float32), "label": np.arange(ROWS)}
    model = {"nodes": {"loss": {**loss, "input": "x", "target": "label"}}}
    network, batch = network_of(model, values, MANY_CLASSES, threads, input_gradients=True)
    network.accumulate([batch], 0)
    programs = network._ran()._forward, network._ran().prepare_backward(("loss",))
    return lambda: [program.run() for program in programs]


def milliseconds(step: Step) -> float:
    """Return the time of a step in the fastest of ten bursts."""
    bursts = []
    for _ in range(11):
        began = time.perf_counter()
        for _ in range(10):
            step()
        bursts.append((time.perf_counter() - began) * 100)
    time.sleep(0.3)  # until its threads have stopped spinning
    return min(bursts[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    threads = options.threads
    print("| Work | Treadle, ms | Beside | ms | Its time over Treadle's |\n| --- | --- | --- | --- | --- |")

    def report(work: str, own: float, other: str, step: Step) -> None:
        theirs = milliseconds(step)
        print(f"| {work} | {own:.2f} | {other} | {theirs:.2f} | {theirs / own:.2f} |", flush=True)

    written = {"op": "loss", "formula": "-sum(target * log_softmax(x, size), size)"}
    own = milliseconds(cross_entropy_step(written, threads))
    report("Cross-entropy as equations", own, "The op", cross_entropy_step({"op": "cross_entropy"}, threads))
    vae = load_yaml(SHIPPED / "experiments" / "vae_mnist.yaml")["model"]
    for work, model, values, peer in (
        ("vae_mnist", vae, IMAGES, torch_vae),
        ("Mixtures of experts", MIXTURES, POINTS, torch_mixtures),
    ):
        own = milliseconds(treadle_step(model, values, threads))
        report(work, own, "PyTorch", torch_step(peer, threads, compiled=False))
        if not options.eager_only:
            report(work, own, "PyTorch, compiled", torch_step(peer, threads, compiled=True))


if __name__ == "__main__":
    main()
