"""Pretrained models beside their peers: `python -m benchmarks.pretrained agreement|embedding`."""

import argparse
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.workloads import PRETRAINED, sst_sentences
from runner.fields.types.words import Text
from runner.inference.model import Model
from runner.jobs.untrained import untrained

MODELS = (
    PRETRAINED,
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "distilbert/distilgpt2",
)
TEXTS = ["The film's not bad, if a bit long.", "Naïve café-goers paid €4.50 in 東京!", "It goes on and on. " * 40]
EXPORTED = "Xenova/all-MiniLM-L6-v2"  # the same weights, as ONNX in float32
BATCH = 32


def opened(name: str, threads: int) -> Model:
    nodes = {"encoder": {"pretrained": name, "input": "text"}, "pool": {"op": "pool", "input": "encoder"}}
    data = {"fields": {"text": {"type": "text"}}}
    model = Model(*untrained({"nodes": nodes}, {"text": Text(column="text").fitted(name="text")}, None))
    model.config, model.threads = {"data": data, "batching": {"strategy": "bucketed", "size": BATCH}}, threads
    return model


def values(predictor, texts: list[str]) -> np.ndarray:
    return next(iter(predictor.run(predictor.read(texts).examples).values())).values


def agreement(threads: int) -> None:
    """The largest difference from transformers in any token's last hidden state."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    torch.set_num_threads(threads)
    print("| Model | Largest difference |\n| --- | --- |")
    for name in MODELS:
        theirs, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
        with torch.no_grad():
            expected = torch.cat([theirs(**tokenizer(text, return_tensors="pt"))[0][0] for text in TEXTS]).numpy()
        ours = values(opened(name, threads).predictor("encoder"), TEXTS)
        print(f"| `{name}` | {np.abs(ours - expected).max():.0e} |", flush=True)


def onnx_embedder(threads: int):
    """With every graph optimisation on, and texts sorted by length so that batches hold little padding."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(hf_hub_download(EXPORTED, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(PRETRAINED, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)

    def embed(texts: list[str]) -> np.ndarray:
        rows = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order, vectors = np.argsort([len(row) for row in rows]), []
        for chosen in np.split(order, range(BATCH, len(rows), BATCH)):
            ids = np.array([rows[at] + [0] * (len(rows[chosen[-1]]) - len(rows[at])) for at in chosen])
            real = (ids > 0).astype(np.int64)
            states = session.run(None, {"input_ids": ids, "attention_mask": real, "token_type_ids": 0 * ids})[0]
            vectors.append((real[:, None].astype(np.float32) @ states)[:, 0] / real.sum(1, keepdims=True))
        return np.concatenate(vectors)[np.argsort(order)]

    return embed


def embedding(threads: int, root: Path, count: int, repeats: int) -> None:
    """From texts in memory to their mean vectors, tokenising included. The rivals take turns."""
    texts = [text for text, _ in sst_sentences(root / "sst" / "train.txt")][:count]
    predictor = opened(PRETRAINED, threads).predictor("pool")
    rivals = {"Treadle": lambda texts: values(predictor, texts), "ONNX Runtime": onnx_embedder(threads)}
    np.testing.assert_allclose(*(embed(texts[:BATCH]) for embed in rivals.values()), atol=1e-3)
    rates: dict[str, list[float]] = {name: [] for name in rivals}
    for name, embed in [*rivals.items()] * repeats:
        began = time.perf_counter()
        embed(texts)
        rates[name].append(len(texts) / (time.perf_counter() - began))
    ours, theirs = map(median, rates.values())
    print("| Treadle, texts/s | ONNX Runtime | Ratio |\n| --- | --- | --- |")
    print(f"| {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pretrained")
    parser.add_argument("topic", choices=["agreement", "embedding"])
    parser.add_argument("--data-root", type=Path, default=Path("data"), help="the folder that holds the data sets")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--texts", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.topic == "agreement":
        agreement(options.threads)
    else:
        embedding(options.threads, options.data_root, options.texts, options.repeats)


if __name__ == "__main__":
    main()
