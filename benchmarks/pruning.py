"""Does a pruned search take at most half the steps of a full one, and find as good a winner?

.venv/bin/python benchmarks/pruning.py [mlp_digits] [lstm_char] [--seed N] [--full]

It counts steps, so the machine's load doesn't matter. Each winner is trained again with five new seeds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

RATE = "optimizer.lr=tag(log,interval(1e-4,1e-1))"
SPACES = {
    "mlp_digits": [
        RATE,
        "optimizer.weight_decay=tag(log,interval(1e-6,1e-1))",
        "model.nodes.hidden.size=32,64,128,256",
    ],
    "lstm_char": [RATE, "trainer.clip_norm=tag(log,interval(0.1,10))", "model.nodes.embed.size=16,32,64"],
}
SMALLER = {"lstm_char": ["model.nodes.rnn.size=64", "trainer.epochs=3"]}  # at full size, it takes about an hour


def sweep(folder: Path, *words: str) -> list[dict]:
    """Run a sweep, and return its jobs' results."""
    command = [sys.executable, "-m", "runner", "-m", *words, f"hydra.sweep.dir={folder}"]
    subprocess.run(
        [*command, "threads=1", "tracking.enabled=false"], cwd=folder.parent, capture_output=True, check=True
    )
    return [json.loads(path.read_text()) for path in folder.glob("*/result.json")]


def compare(experiment: str, folder: Path, seed: int, full: bool) -> bool:
    fixed = [f"+experiment={experiment}", *([] if full else SMALLER.get(experiment, []))]
    search = [*fixed, *SPACES[experiment], "hydra/sweeper=optuna", "hydra.sweeper.n_trials=32", f"seed={seed}"]
    steps, scores = {}, {}
    for prune in ("false", "true"):
        steps[prune] = sum(job["steps"] for job in sweep(folder / prune, *search, f"hydra.sweeper.prune={prune}"))
        best = yaml.safe_load((folder / prune / "optimization_results.yaml").read_text())
        winner = [f"{key}={value}" for key, value in best["best_params"].items()]
        repeats = sweep(folder / f"{prune}-seeds", *fixed, *winner, "seed=range(100,105)")
        scores[prune] = [job["objective"] for job in repeats]
        spread = f"{statistics.fmean(scores[prune]):.4f} ± {statistics.stdev(scores[prune]):.4f}"
        found = f"best valid/loss {best['best_value']:.4f}, over new seeds {spread} (worst {max(scores[prune]):.4f})"
        print(f"{experiment} prune={prune}: {steps[prune]:,} steps, {found}, {' '.join(winner)}", flush=True)
    print(f"{experiment}: pruning took {steps['true'] / steps['false']:.0%} of the steps")
    return 2 * steps["true"] <= steps["false"] and statistics.fmean(scores["true"]) <= max(scores["false"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(SPACES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full", action="store_true", help="keep lstm_char's own size and epochs")
    options = parser.parse_args()
    held = []
    for name in options.experiments:
        with tempfile.TemporaryDirectory() as scratch:
            held.append(compare(name, Path(scratch), options.seed, options.full))
    sys.exit(not all(held))
