"""Times one peer on one workload, in a process of its own: `python -m benchmarks.peer PEER WORKLOAD_JSON DATA_ROOT`."""

import importlib.util
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.workloads import Workload, load


def find(peer: str, kind: str) -> Callable:
    """`torch_tuned` for the kind `scan` is `tuned` in scan_torch.py, or else `scan` in with_torch_tuned.py."""
    if peer == "torch_autocast":
        import torch

        return lambda *arguments: torch.autocast("cpu", torch.bfloat16)(find("torch", kind)(*arguments))
    framework, _, variant = peer.partition("_")
    if importlib.util.find_spec(own_file := f"benchmarks.peers.{kind}_{framework}"):
        return getattr(importlib.import_module(own_file), variant or "plain")
    return getattr(importlib.import_module(f"benchmarks.peers.with_{peer}"), kind)


def main(peer: str, description: str, root: str) -> None:
    workload = Workload(**json.loads(description))
    data = load(workload, Path(root))
    step = find(peer, workload.kind)(workload, data)
    for batch in data.batches[:2]:  # compiles and allocates
        step(batch)
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 1.5:
        began = time.perf_counter()
        losses = [step(batch) for batch in data.batches]
        seconds.append(time.perf_counter() - began)
    if not math.isfinite(losses[-1]):
        raise SystemExit(f"{peer} diverged")
    print(json.dumps({"items_per_s": data.items / statistics.median(seconds), "loss": losses[-1]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
