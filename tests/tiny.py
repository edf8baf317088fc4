"""A user's own experiment that trains in a moment."""

import json

EXPERIMENT = """\
# My tiny model.
model:
  nodes:
    embed: {op: embedding, input: chars, size: 4}
    rnn: {op: recurrence, input: embed, cell: lstm, size: 8}
    logits: {op: dense, input: rnn, size: next_char.classes}
    loss: {op: cross_entropy, input: logits, target: next_char}
data: text
data.train: tiny.txt
batching: {strategy: stateful, size: 4, steps: 8}
optimizer: {name: adam, lr: 1e-2}
trainer: {max_steps: 6}
"""
TINY = ("+experiment=tiny", "threads=1", "tracking.enabled=false")


def write_tiny(folder, name="tiny", text=EXPERIMENT):
    (folder / "experiments").mkdir(exist_ok=True)
    (folder / "experiments" / f"{name}.yaml").write_text(text, encoding="utf-8")
    (folder / "tiny.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 40)


def job_results(sweep_folder):
    return {path.parent.name: json.loads(path.read_text()) for path in sorted(sweep_folder.glob("*/result.json"))}


def files_holding(secret, folder):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
