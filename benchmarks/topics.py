"""The benchmarks. Each yields the rows of one table, its header first. Rivals take turns, so that noise hits all."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from benchmarks.measure import Bench, Measurement
from benchmarks.multiply import best_rates, multiply
from benchmarks.workloads import WORKLOADS, Workload

Table = Iterator[Sequence[str]]
CHAR = "+experiment=bench_char_lstm"
CLASSIC = ["char_lstm", "tagger", "tree", "mlp"]
QUIET = ("tracking.enabled=false", "data.valid_fraction=0")  # for grids of many short runs


def in_turn(bench: Bench, rivals: dict[str, Callable[[], Measurement]]) -> dict[str, list[Measurement]]:
    rounds = [{name: rival() for name, rival in rivals.items()} for _ in range(bench.repeats)]
    return {name: [each[name] for each in rounds] for name in rivals}


def speed(runs: list[Measurement]) -> float:
    return median(run.items_per_s for run in runs)


def shown(runs: list[Measurement]) -> str:
    """The median, and half the range as a share of it."""
    speeds = [run.items_per_s for run in runs]
    return f"{speed(runs):,.0f}" + (f" ±{(max(speeds) - min(speeds)) / 2 / speed(runs):.0%}" if len(runs) > 1 else "")


def training(bench: Bench, names: Sequence[str]) -> Table:
    """The workloads against every installed peer."""
    peers, rate = ["torch", "jax", "dynet", "torch_tuned", "torch_parallel"], max(best_rates(bench, 2048, 2048, 2048))
    yield [
        "Workload",
        "Treadle",
        *peers,
        "× fastest plain",
        "× strongest",
        f"Share of {rate / 1e9:.0f} GFLOP/s",
        "Peak MiB (torch)",
    ]
    for name in names or WORKLOADS:
        workload = WORKLOADS[name]
        installed = [peer for peer in workload.peers if importlib.util.find_spec(peer.partition("_")[0])]
        bench.treadle(f"+experiment=bench_{name}", "trainer.max_steps=1", "tracking.enabled=false")  # fills the cache
        rivals = {peer: partial(bench.peer, peer, workload) for peer in installed}
        runs = in_turn(bench, {"treadle": partial(bench.treadle, f"+experiment=bench_{name}"), **rivals})
        ours = speed(runs["treadle"])
        plain = [peer for peer in installed if not peer.endswith("tuned")]
        ratios = [f"{ours / max(speed(runs[peer]) for peer in group):.2f}" for group in (plain, installed)]
        memory = [median(run.peak_mib for run in runs[rival]) for rival in ("treadle", "torch")]
        speeds = [shown(runs[rival]) if rival in runs else "" for rival in ("treadle", *peers)]
        yield [name, *speeds, *ratios, f"{ours * workload.flops / rate:.0%}", "{:.0f} ({:.0f})".format(*memory)]


def others(bench: Bench, names: Sequence[str]) -> Table:
    """Sampling, and the convolutional net."""
    yield ["Workload", "Treadle", "torch", "Ratio"]
    for name in ("char_lstm", "transformer"):
        bench.treadle(f"+experiment=bench_{name}", "trainer.max_steps=50", f"hydra.run.dir={name}", *QUIET)
    for name, arguments, workload in [
        ("sampling", ("task=sample", "checkpoint=char_lstm", "length=30000"), Workload("sample", 1, ())),
        (
            "sampling_transformer",
            ("task=sample", "checkpoint=transformer", "length=10000"),
            Workload("sample_transformer", 1, (), size=128),
        ),
        ("cnn_mnist", ("+experiment=cnn_mnist", "trainer.epochs=1"), Workload("cnn", 64, ())),
    ]:
        if names and name not in names:
            continue
        runs = in_turn(
            bench, {"ours": partial(bench.treadle, *arguments), "torch": partial(bench.peer, "torch", workload)}
        )
        yield [name, shown(runs["ours"]), shown(runs["torch"]), f"{speed(runs['ours']) / speed(runs['torch']):.2f}"]


def strategies(bench: Bench, names: Sequence[str]) -> Table:
    """Batching strategies on the same model."""
    yield ["Experiment", "Batching", "Items/s"]
    trees = ["batching=levels", "batching=shift_reduce", "batching.size=1"]
    for name in names or ["bench_tree", "childsum_ud", "bench_tagger", "tagger_ud"]:
        ways = ["batching=bucketed", "batching=padded"] if "tagger" in name else trees
        common = (f"+experiment={name}", "trainer.epochs=1", "tracking.enabled=false")
        for way, runs in in_turn(bench, {way: partial(bench.treadle, *common, way) for way in ways}).items():
            yield [name, way, shown(runs)]


def threads(bench: Bench, names: Sequence[str]) -> Table:
    """On one thread and on all, and how much of a step is then serial."""
    yield ["Workload", "One thread", f"{bench.threads} threads", "Ratio", "Serial", "Waiting"]
    for name in names or CLASSIC:
        run = partial(bench.treadle, f"+experiment=bench_{name}")
        one, every = in_turn(bench, {"one": partial(run, "threads=1"), "all": run}).values()
        shares = run("task=profile", "profile.repeats=40", "tracking.enabled=false").metrics
        use = [f"{shares[f'profile/{part}']:.1%}" for part in ("serial", "waiting")]
        yield [name, shown(one), shown(every), f"{speed(every) / speed(one):.2f}", *use]


def crowded(bench: Bench, names: Sequence[str]) -> Table:
    """Time all threads while a busy process is on one of the cores, and one thread on an idle machine."""

    def beside_a_busy_process(run: Callable[[], Measurement]) -> Measurement:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                os.sched_setaffinity(busy.pid, [max(os.sched_getaffinity(0))])
                return run()
            finally:
                busy.kill()

    yield ["Workload", "One thread, idle", f"{bench.threads} threads, beside a busy process", "Ratio"]
    for name in names or ["char_lstm", "transformer", "tagger"]:
        run = partial(bench.treadle, f"+experiment=bench_{name}")
        rivals = {"one": partial(run, "threads=1"), "all": partial(beside_a_busy_process, run)}
        one, every = in_turn(bench, rivals).values()
        yield [name, shown(one), shown(every), f"{speed(every) / speed(one):.2f}"]


def results(bench: Bench, names: Sequence[str]) -> Table:
    """Time whole runs of the character models on Shakespeare, with kernels already compiled."""
    yield ["Experiment", "Checkout", "Validation loss", "Seconds"]
    for name in names or ["lstm_char", "transformer_char", "xlstm_char"]:
        for key, root in bench.checkouts.items():
            run = partial(bench.treadle, f"+experiment={name}", "data=shakespeare", env={"PYTHONPATH": str(root)})
            run("trainer.max_steps=1", "tracking.enabled=false")
            runs = [run(f"seed={seed}") for seed in range(bench.repeats)]
            losses = ", ".join(f"{each.metrics['valid/loss']:.3f}" for each in runs)
            yield [name, key, losses, ", ".join(f"{each.seconds:.0f}" for each in runs)]


def bfloat16(bench: Bench, names: Sequence[str]) -> Table:
    yield ["Workload", "float32", "bfloat16", "torch under autocast", "× float32", "× autocast"]
    for name in names or ["transformer_long", "finetune"]:
        run = partial(bench.treadle, f"+experiment=bench_{name}")
        peer = partial(bench.peer, "torch_autocast", WORKLOADS[name])
        runs = in_turn(bench, {"full": run, "half": partial(run, "precision=bfloat16"), "peer": peer})
        ratios = [f"{speed(runs['half']) / speed(runs[other]):.2f}" for other in ("full", "peer")]
        yield [name, *map(shown, runs.values()), *ratios]


def versus(bench: Bench, names: Sequence[str]) -> Table:
    """This checkout against the one given as --baseline."""
    yield ["Workload", *bench.checkouts, "Ratio"]
    for name in names or CLASSIC:
        run = partial(bench.treadle, f"+experiment=bench_{name}")
        rivals = {key: partial(run, env={"PYTHONPATH": str(root)}) for key, root in bench.checkouts.items()}
        runs = list(in_turn(bench, rivals).values())
        yield [name, *map(shown, runs), f"{speed(runs[0]) / speed(runs[-1]):.2f}"]


def sizes(bench: Bench, names: Sequence[str]) -> Table:
    """`char_lstm` against `nn.LSTM` at other sizes, given as HIDDENxBATCH."""
    yield ["Hidden", "Batch", "Treadle", "torch", "Ratio", "GFLOP/s"]
    grid = [f"{size}x32" for size in (32, 33, 100, 255, 257, 512, 1024)] + [f"256x{batch}" for batch in (1, 2, 7, 256)]
    for pair in names or [*grid, "32x1", "32x256", "1024x1", "1024x256"]:
        size, batch = map(int, pair.split("x"))
        workload = replace(WORKLOADS["char_lstm"], size=size, batch=batch)
        steps = int(np.clip(4e11 / (workload.flops + 1e5) / (64 * (batch + 8)), 3, 3000))
        arguments = (
            CHAR,
            f"model.nodes.rnn.size={size}",
            f"batching.size={batch}",
            f"trainer.max_steps={steps}",
            *QUIET,
        )
        runs = in_turn(
            bench, {"ours": partial(bench.treadle, *arguments), "torch": partial(bench.peer, "torch", workload)}
        )
        ours, theirs = map(speed, runs.values())
        yield [
            str(size),
            str(batch),
            *map(shown, runs.values()),
            f"{ours / theirs:.2f}",
            f"{ours * workload.flops / 1e9:.0f}",
        ]


def startup(bench: Bench, names: Sequence[str]) -> Table:
    """Seconds to the first step, with empty caches and then with full ones."""
    yield ["Workload", "Checkout", "Cold, s", "Warm, s"]
    for name in names or CLASSIC:
        for key, root in bench.checkouts.items():
            env = {"PYTHONPATH": str(root), "TREADLE_CACHE": str(bench.folder / f"{name}-{key}")}
            run = partial(bench.treadle, f"+experiment=bench_{name}", "trainer.max_steps=20", env=env)
            cold, *warm = (run().first_step_s for _ in range(1 + bench.repeats))
            yield [name, key, f"{cold:.1f}", f"{median(warm):.1f}"]


TOPICS = {
    topic.__name__: topic
    for topic in (training, others, strategies, threads, crowded, results, sizes, startup, multiply, bfloat16, versus)
}
