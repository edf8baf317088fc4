"""Pretrained models beside their peers: `python -m benchmarks.pretrained agreement|embedding`."""

import argparse
import contextlib
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.workloads import PRETRAINED, sst_sentences
from ops.plan.compute import Compute, Precision
from runner.fields.types.words import Text
from runner.inference.model import Model
from runner.jobs.launch import run_job
from runner.jobs.untrained import untrained
from runner.tasks import TASKS

LONG = "Anna Schmidt flew from Berlin to New York, and the film went on and on. " * 60
TEXTS = ["The film's not bad, if a bit long.", "Naïve café-goers in Paris paid €4.50, as in 東京!", LONG]
EXPORTED = "Xenova/all-MiniLM-L6-v2"  # the same weights, as ONNX in float32
BATCH = 32
COMPARED = 500  # texts


def opened(name: str, threads: int, precision: Precision = "float32") -> Model:
    nodes = {"encoder": {"pretrained": name, "input": "text"}, "pool": {"op": "pool", "input": "encoder"}}
    data = {"fields": {"text": {"type": "text"}}}
    model = Model(*untrained({"nodes": nodes}, {"text": Text(column="text").fitted(name="text")}, None))
    model.config = {"data": data, "batching": {"strategy": "bucketed", "size": BATCH}}
    model.compute = Compute(threads, precision)
    return model


def values(predictor, texts: list[str]) -> np.ndarray:
    return next(iter(predictor.run(predictor.read(texts).examples).values())).values


def predicted(table: dict[str, list[str]], *words: str) -> list[dict]:
    """Return the rows that `run task=predict` writes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pd.DataFrame(table).to_csv("in.csv", index=False)
        run_job(["task=predict", "input=in.csv", "output=out.jsonl", *words], TASKS, {})
        return list(map(json.loads, Path("out.jsonl").read_text(encoding="utf-8").splitlines()))


def scores_of(name: str, task: str, *columns: list[str]) -> list[tuple[np.ndarray, Any]]:
    """Return the scores of `transformers` for each text or pair, with its encoding."""
    import transformers

    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    encoded = [tokenizer(*texts, truncation=True, return_tensors="pt") for texts in zip(*columns, strict=True)]
    return [(model(**each).logits[0].detach().numpy(), each) for each in encoded]


def head_scores(name: str, table: dict[str, list[str]], *words: str) -> list[Any]:
    rows = predicted(table, "+experiment=pretrained", f"model.nodes.encoder.pretrained={name}", "node=head", *words)
    return [row["head"] for row in rows]


def vectors(name: str) -> tuple[Any, Any]:
    from sentence_transformers import SentenceTransformer

    rows = predicted({"text": TEXTS}, "+experiment=embed_text", f"model.nodes.encoder.pretrained={name}", "node=pool")
    return [row["pool"] for row in rows], SentenceTransformer(name).encode(TEXTS)


def classes(name: str) -> tuple[Any, Any]:
    return head_scores(name, {"text": TEXTS}), [each for each, _ in scores_of(name, "SequenceClassification", TEXTS)]


def pairs(name: str) -> tuple[Any, Any]:
    table = {"query": ["Where did Anna fly?", "How was the film?", LONG], "passage": [LONG, TEXTS[0], LONG]}
    theirs = [each.item() for each, _ in scores_of(name, "SequenceClassification", *table.values())]
    return head_scores(name, table, "data.text=[query,passage]"), theirs


def tags(name: str) -> tuple[Any, Any]:
    """Compare each word's first piece, in texts that fit one window."""
    texts = [*TEXTS[:2], LONG[:1500].strip()]
    theirs = []
    for scores, encoded in scores_of(name, "TokenClassification", texts):
        words = sorted(set(encoded.word_ids()) - {None})
        theirs.append(scores[[encoded.word_to_tokens(word).start for word in words]])
    return np.vstack(head_scores(name, {"text": texts})), np.vstack(theirs)


def fills(name: str) -> tuple[Any, Any]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    texts = [f"The {tokenizer.mask_token} is good. {text}" for text in TEXTS]
    found = scores_of(name, "MaskedLM", texts)
    theirs = [scores[encoded["input_ids"][0].numpy() == tokenizer.mask_token_id] for scores, encoded in found]
    return head_scores(name, {"text": texts}), theirs


def answers(name: str) -> tuple[Any, Any]:
    """Compare the scores of an answer's first token, and check that whole answers are the same."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompts = ["What is the capital of France?", f"{LONG}Where did Anna fly?"]
    theirs, texts = [], []
    for prompt in prompts:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=30, output_logits=True, return_dict_in_generate=True)
        theirs.append(written.logits[0].numpy())
        texts.append(tokenizer.decode(written.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
    words = ("+experiment=finetune_chat", f"model.nodes.lm.pretrained={name}")
    assert [row["answer"] for row in predicted({"prompt": prompts}, *words, "max_length=30")] == texts
    return [row["logits"] for row in predicted({"prompt": prompts}, *words, "node=logits")], theirs


MODELS = {
    PRETRAINED: vectors,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": vectors,
    "intfloat/e5-small-v2": vectors,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": classes,
    "cross-encoder/ms-marco-MiniLM-L6-v2": pairs,
    "dslim/bert-base-NER": tags,
    "FacebookAI/roberta-base": fills,
    "HuggingFaceTB/SmolLM2-135M-Instruct": answers,
}


def agreement(chosen: str) -> None:
    """Print the largest difference from each publisher's own library."""
    print("| Model | Compared | Largest difference |\n| --- | --- | --- |")
    for name, compare in MODELS.items():
        if chosen in name:
            ours, theirs = compare(name)
            print(f"| `{name}` | {compare.__name__} | {np.abs(np.subtract(ours, theirs)).max():.0e} |", flush=True)


def onnx_embedder(threads: int, int8: bool = False):
    """With every graph optimisation on, and texts sorted by length so that batches hold little padding."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = hf_hub_download(EXPORTED, "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as folder:
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(path, f"{folder}/int8.onnx", per_channel=True, op_types_to_quantize=["MatMul"])
        session = onnxruntime.InferenceSession(f"{folder}/int8.onnx" if int8 else path, options)
    tokenizer = Tokenizer.from_file(hf_hub_download(PRETRAINED, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)

    def embed(texts: list[str]) -> np.ndarray:
        rows = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order, means = np.argsort([len(row) for row in rows]), []
        for chosen in np.split(order, range(BATCH, len(rows), BATCH)):
            ids = np.array([rows[at] + [0] * (len(rows[chosen[-1]]) - len(rows[at])) for at in chosen])
            real = (ids > 0).astype(np.int64)
            states = session.run(None, {"input_ids": ids, "attention_mask": real, "token_type_ids": 0 * ids})[0]
            means.append((real[:, None].astype(np.float32) @ states)[:, 0] / real.sum(1, keepdims=True))
        return np.concatenate(means)[np.argsort(order)]

    return embed


def embedding(threads: int, root: Path, count: int, repeats: int) -> None:
    """From texts in memory to their mean vectors, tokenising included. The rivals take turns."""
    texts = [text for text, _ in sst_sentences(root / "sst" / "train.txt")][:count]
    rivals = {}
    for precision in ("float32", "int8"):
        rivals[f"Treadle, {precision}"] = partial(values, opened(PRETRAINED, threads, precision).predictor("pool"))
        rivals[f"ONNX Runtime, {precision}"] = onnx_embedder(threads, precision == "int8")
    vectors = {name: embed(texts[:COMPARED]) for name, embed in rivals.items()}
    np.testing.assert_allclose(vectors["Treadle, float32"], vectors["ONNX Runtime, float32"], atol=1e-3)
    units = {name: each / np.linalg.norm(each, axis=1, keepdims=True) for name, each in vectors.items()}
    rates: dict[str, list[float]] = {name: [] for name in rivals}
    for name, embed in [*rivals.items()] * repeats:
        began = time.perf_counter()
        embed(texts)
        rates[name].append(len(texts) / (time.perf_counter() - began))
    print("| Runtime | Texts/s | Mean cosine to float32 | Least |\n| --- | --- | --- | --- |")
    for name, each in rates.items():
        cosines = (units[name] * units["Treadle, float32"]).sum(1)
        spread = (max(each) - min(each)) / 2 / median(each)
        print(f"| {name} | {median(each):,.0f} ±{spread:.0%} | {cosines.mean():.4f} | {cosines.min():.4f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pretrained")
    parser.add_argument("topic", choices=["agreement", "embedding"])
    parser.add_argument("--data-root", type=Path, default=Path("data"), help="the folder that holds the data sets")
    parser.add_argument("--model", default="", help="for agreement: only the models whose names hold this")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--texts", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.topic == "agreement":
        agreement(options.model)
    else:
        embedding(options.threads, options.data_root, options.texts, options.repeats)


if __name__ == "__main__":
    main()
