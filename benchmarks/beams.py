"""Times the beam search against PyTorch's, on the same weights: `python -m benchmarks.beams G2P_LSTM_RUN WORDS`."""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch

import treadle
from benchmarks.peers.seq2seq_torch import beam_search, with_weights
from benchmarks.workloads import padded
from ops.plan.compute import Compute
from runner.inference.generation import BATCHES_AT_ONCE

LIMIT = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("words", type=Path)
    for name, default in {"threads": 2, "width": 5, "batch": 128, "repeats": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    model = treadle.load(given.run)
    model.compute = Compute(given.threads)
    model.config |= {"beam": given.width, "max_length": LIMIT, "batching": {"size": given.batch // BATCHES_AT_ONCE}}
    predictor, peer = model.predictor(), with_weights(dict(model.weights))
    words = [line.partition("\t")[0] for line in given.words.read_text(encoding="utf-8").splitlines()]
    words.sort(key=len, reverse=True)
    examples, sounds = predictor.read(words).examples, np.array(model.vocabulary("target"))
    ids = [model.encode("source", word) for word in words]
    batches = [torch.from_numpy(padded(ids[at : at + given.batch])) for at in range(0, len(ids), given.batch)]

    def ours() -> list[str]:
        return predictor.run(examples)["loss"].columns[""]

    def theirs() -> list[str]:
        return [" ".join(sounds[each]) for batch in batches for each in beam_search(peer, batch, given.width, LIMIT)]

    same = sum(own == other for own, other in zip(ours(), theirs(), strict=True))
    seconds: dict[object, list[float]] = {ours: [], theirs: []}
    for search in [ours, theirs] * given.repeats:
        began = time.perf_counter()
        search()
        seconds[search].append(time.perf_counter() - began)
    own, other = (len(words) / statistics.median(each) for each in seconds.values())
    print(f"Treadle {own:,.0f} words/s, PyTorch {other:,.0f}: {own / other:.1f} times. {same} of {len(words)} agree.")


if __name__ == "__main__":
    main()
