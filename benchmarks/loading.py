"""How loading time and memory grow with the data. Run: python benchmarks/loading.py [--megabytes 100]

Every file is generated, and every measurement is a process of its own.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
WORDS = [f"w{index:x}" for index in range(20_000)]


def sentence(rng: random.Random) -> list[str]:
    return rng.choices(WORDS, k=rng.randint(5, 30))


def conllu(rng: random.Random) -> str:
    rows = (
        f"{i + 1}\t{word}\t_\tT{len(word)}\t_\t_\t{rng.randint(1, i) if i else 0}\tdep\t_\t_\n"
        for i, word in enumerate(sentence(rng))
    )
    return "".join(rows) + "\n"


def tree(rng: random.Random) -> str:
    nodes = [f"({rng.randrange(5)} {word})" for word in sentence(rng)]
    while len(nodes) > 1:
        at = rng.randrange(len(nodes) - 1)
        nodes[at : at + 2] = [f"({rng.randrange(5)} {nodes[at]} {nodes[at + 1]})"]
    return nodes[0] + "\n"


def table_row(rng: random.Random) -> str:
    return f"{' '.join(sentence(rng))},{rng.randrange(3)}\n"


# By data config: what it is called, the file's header, and one example.
KINDS: dict[str, tuple[str, str, Callable[[random.Random], str]]] = {
    "ud_ewt": ("CoNLL-U sentences", "", conllu),
    "sst": ("bracketed trees", "", tree),
    "table": ("CSV rows", "text,label\n", table_row),
}


def load_here(name: str, path: str) -> None:
    from runner.base.options import parse
    from runner.base.yaml_files import load_yaml
    from runner.data.config import DataConfig
    from runner.data.load import load

    config = parse(DataConfig, load_yaml(ROOT / "conf" / "data" / f"{name}.yaml") | {"train": path}, "data")
    start = time.perf_counter()
    load(config)
    print(json.dumps(time.perf_counter() - start))


def measure(arguments: list[str], folder: Path) -> tuple[str, float]:
    """A Python process's output, and its peak memory in MB."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TREADLE_CACHE_GB": "0"}  # or only the first run would read
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    return output, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def time_loading(name: str, path: Path) -> tuple[float, float]:
    """The time in seconds, and the peak memory."""
    output, peak = measure([str(Path(__file__).resolve()), "--load", name, str(path)], path.parent)
    return float(output), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=10_000, help="the smaller size; the larger is ten times it")
    parser.add_argument("--megabytes", type=int, default=100, help="the size of the long text")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--load", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.load:
        load_here(*options.load)
        return
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.txt")
        print(f"| Data | {options.examples:,} | {10 * options.examples:,} | Ratio | Peak memory |\n{'| --- ' * 5}|")
        for name, (title, header, example) in KINDS.items():
            files = {Path(folder, f"{count}.txt"): count for count in (options.examples, 10 * options.examples)}
            for each, count in files.items():
                with each.open("w") as file:
                    file.write(header)
                    file.writelines(example(rng) for _ in range(count))
            # In turn, and not the fastest: on a noisy machine a short run is the likelier to find a quiet moment.
            rounds = [[time_loading(name, each) for each in files] for _ in range(options.repeats)]
            small, large = (median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
            peak = max(peak for runs in rounds for _, peak in runs)
            print(f"| {title} | {small:.2f} s | {large:.2f} s | {large / small:.1f} | {peak:.0f} MB |", flush=True)

        # One character beyond 16 bits makes Python hold the whole text at four bytes each: the worst case.
        block = ("\N{GRINNING FACE}" + "".join(table_row(rng) for _ in range(20_000))).encode()[:1_000_000]
        with path.open("wb") as binary:
            binary.writelines([block] * options.megabytes)
        seconds, peak = time_loading("text", path)
        print(f"\nA text of {options.megabytes} MB loads in {seconds:.1f} s, with a peak of {peak:.0f} MB.", flush=True)
        training = ["+experiment=lstm_char", f"data.train={path}", "data.valid_fraction=0.001", "trainer.max_steps=50"]
        _, peak = measure(["-m", "runner", *training, "tracking.enabled=false"], Path(folder))
        print(f"Training lstm_char on it for 50 steps has a peak of {peak:.0f} MB.")


if __name__ == "__main__":
    main()
