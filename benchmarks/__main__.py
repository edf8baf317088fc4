"""Prints one benchmark as a Markdown table. Run it with nothing else on the machine."""

import argparse
import os
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    topics = [
        "training",
        "others",
        "strategies",
        "threads",
        "crowded",
        "results",
        "sizes",
        "startup",
        "multiply",
        "bfloat16",
        "versus",
    ]
    parser.add_argument("topic", choices=topics)
    parser.add_argument("names", nargs="*", help="only these rows, such as char_lstm; and overrides for every run")
    parser.add_argument("--data-root", type=Path, required=True, help="the folder that holds the data sets")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--baseline", type=Path, help="another checkout, which is compared in versus, results and startup"
    )
    options = parser.parse_intermixed_args()
    # Before NumPy loads, so that BLAS and every child process get the same cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    from benchmarks.measure import Bench
    from benchmarks.topics import TOPICS

    overrides = [word for word in options.names if "=" in word]
    names = [word for word in options.names if "=" not in word]
    bench = Bench(options.data_root, options.threads, options.repeats, options.baseline, overrides)
    for index, row in enumerate(TOPICS[options.topic](bench, names)):
        print(f"| {' | '.join(row)} |", flush=True)
        if index == 0:
            print("| --- " * len(row) + "|")


main()
