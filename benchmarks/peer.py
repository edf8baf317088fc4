"""Times one peer on one workload, in a process of its own: `python -m benchmarks.peer PEER WORKLOAD_JSON DATA_ROOT`."""

import importlib
import json
import math
import statistics
import sys
import time
from pathlib import Path

from benchmarks.workloads import Workload, load


def main(peer: str, description: str, root: str) -> None:
    workload = Workload(**json.loads(description))
    data = load(workload, Path(root))
    step = getattr(importlib.import_module(f"benchmarks.peers.with_{peer}"), workload.kind)(workload, data)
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
