"""Trains adapters on SmolLM2 and generates with it, beside `transformers` with `peft`: `python -m benchmarks.chat`.

Both sides use float32, adapters of rank 8 on every matrix of the layers, AdamW and clipping. All conversations have one
length, so the peer pads nothing. It generates without adapters, as if it had merged them. Each figure has a process of
its own, and leaves out loading and the first step or answer.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = ["good", "bad", "film", "long", "story", "city", "river", "night"]  # each is one token
BATCH = 4
PROMPT = "Tell me a long story about a river."


def conversations(steps: int) -> list[dict]:
    random = np.random.default_rng(0)
    lengths = {"user": 32, "assistant": 64}
    turns = (
        [{"role": role, "content": " ".join(["good", *random.choice(WORDS, count)])} for role, count in lengths.items()]
        for _ in range(BATCH * (steps + 1))
    )
    return [{"messages": each} for each in turns]


def figures(count: int, seconds: float) -> dict[str, float]:
    return {"rate": count / seconds, "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def train_treadle(options: argparse.Namespace, clock: Callable[[], float]) -> dict:
    import treadle

    times, found = [], {}

    class Timer(treadle.Callback, name="timer"):
        def on_step(self, run):
            times.append(clock())

        def on_end(self, run):  # after the last save, which counts towards the memory
            found.update(figures(BATCH * (len(times) - 1), times[-1] - times[0]))

    settings = {"threads": options.threads, "batching.size": BATCH, "trainer.epochs": 1, "data.valid_fraction": 0}
    settings |= {"trainer.callbacks": ["timer"], "tracking.enabled": False}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        treadle.train("finetune_chat", settings, train=conversations(options.steps))
    return found


def load_peer(threads: int):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(threads)
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), AutoTokenizer.from_pretrained(MODEL)


def train_peer(options: argparse.Namespace, clock: Callable[[], float]) -> dict:
    import peft
    import torch

    model, tokenizer = load_peer(options.threads)
    model = peft.get_peft_model(model, peft.LoraConfig(r=8, lora_alpha=8, target_modules="all-linear")).train()
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-3, fused=True)
    chats = [row["messages"] for row in conversations(options.steps)]
    prompt = len(tokenizer.apply_chat_template(chats[0][:1], add_generation_prompt=True, return_dict=False))
    ids = torch.tensor(tokenizer.apply_chat_template(chats, return_dict=False))[:, :-1]  # to the end token
    times = []
    for batch in ids.split(BATCH):
        scores = model(input_ids=batch[:, :-1], logits_to_keep=ids.shape[1] - prompt, use_cache=False).logits
        torch.nn.functional.cross_entropy(scores.flatten(0, 1), batch[:, prompt:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        times.append(clock())
    return figures(BATCH * (len(times) - 1), times[-1] - times[0])


def timed(write: Callable[[], str], tokens: int, clock: Callable[[], float]) -> dict:
    write()
    began = clock()
    text = write()
    return figures(tokens, clock() - began) | {"text": text}


def generate_treadle(options: argparse.Namespace, clock: Callable[[], float]) -> dict:
    import treadle
    from ops.plan.compute import Compute

    settings = {"threads": options.threads, "max_length": options.tokens, "data.valid_fraction": 0}
    settings |= {"trainer.max_steps": 1, "optimizer.lr": 1e-12, "tracking.enabled": False}  # to change no answer
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        model = treadle.train("finetune_chat", settings, train=conversations(0)[:1]).model
        model.compute = Compute(options.threads)
        return timed(lambda: model.predict([PROMPT])["answer"][0], options.tokens, clock)


def generate_peer(options: argparse.Namespace, clock: Callable[[], float]) -> dict:
    model, tokenizer = load_peer(options.threads)

    def write() -> str:
        chat = [{"role": "user", "content": PROMPT}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=options.tokens)[0, inputs["input_ids"].shape[1] :]
        assert len(ids) == options.tokens, "the answer ended early"
        return tokenizer.decode(ids)

    return timed(write, options.tokens, clock)


JOBS = {job.__name__: job for job in (train_treadle, train_peer, generate_treadle, generate_peer)}


def measure(job: str, threads: int) -> dict:
    command = [sys.executable, "-m", "benchmarks.chat", *sys.argv[1:], f"--job={job}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": str(threads)})
    if done.returncode:
        raise SystemExit(f"{job} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chat")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=5, help=f"of {BATCH} conversations")
    parser.add_argument("--tokens", type=int, default=64, help="to generate")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--job", choices=list(JOBS), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(JOBS[options.job](options, time.process_time if options.cpu_time else time.perf_counter)))
        return
    print("| | Treadle | Peer | Ratio | Peak MiB (peer) |\n| --- | --- | --- | --- | --- |")
    for task, title in {"train": "Training, conversations/s", "generate": "Generating, tokens/s"}.items():
        ours, theirs = (measure(f"{task}_{side}", options.threads) for side in ("treadle", "peer"))
        assert ours.get("text") == theirs.get("text"), "the answers differ"
        memory = f"{ours['peak_mib']:,.0f} ({theirs['peak_mib']:,.0f})" if task == "train" else ""
        rates = f"{ours['rate']:.2f} | {theirs['rate']:.2f} | {ours['rate'] / theirs['rate']:.2f}"
        print(f"| {title} | {rates} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
