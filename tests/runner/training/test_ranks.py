"""Many processes train the model that one does."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.ranks import needs_mpi, train_all
from tests.runner.training.test_callbacks import PLUGIN

pytestmark = needs_mpi
# Adam would blow up the rounding in a gradient that should be zero, such as that of a bias before a batch norm.
SGD = ["optimizer=sgd", "optimizer.lr=0.1", "optimizer.momentum=0.5"]
COMMON = ["threads=1", "precision=float32", "tracking.enabled=false"]
SLOPES = """
import numpy as np
import treadle

class Slopes(treadle.NumpyOp, name="slopes"):
    def parameters(self, inputs):
        return {"slope": treadle.Parameter((inputs[0].width,), treadle.Init("constant", value=0.5))}

    def forward(self, inputs, weights, context):
        assert len(inputs[0])
        return inputs[0] * weights["slope"]

    def backward(self, grad, inputs, output, weights, context):
        return [grad * weights["slope"]], {"slope": (grad * inputs[0]).sum(0)}
"""
NOISY = "model.cells.noisy={state:[h],matrices:[W,U],equations:{h:'tanh(W @ dropout(x, 0.3) + U @ prev.h)'}}"


def between(op, before, after, options=""):
    return [f"model.nodes.extra={{op:{op},input:{before}{options}}}", f"model.nodes.{after}.input=extra"]


SPELLING = [
    "data.fields.chars={type:characters,of:words,word_dropout:0.5}",
    "model.nodes.letters={op:embedding,input:chars,size:8}",
    "model.nodes.thin={op:dropout,input:letters,rate:0.3}",
    "model.nodes.spelt={op:pool,input:thin,mode:mean}",
    "model.nodes.word={op:add,input:[embed,spelt]}",
    "model.nodes.rnn.input=word",
]
# A batch of 79 leaves a last one with fewer examples than ranks: there are 80 or 160 for training.
QUICK = {
    "rows": ["+experiment=table", *SGD, "batching.size=79", *between("batch_norm", "hidden", "logits")],
    "stateful": ["+experiment=text", *SGD, "trainer.max_steps=20", "trainer.accumulate=2", "trainer.clip_norm=0.1"],
    "padded": ["+experiment=tags", *SGD, "batching=padded", "batching.size=79", *between("batch_norm", "rnn", "drop")],
    "shift_reduce": ["+experiment=trees", "optimizer=sgd", "optimizer.lr=0.3", "batching.size=79"],
}
SLOW = {
    "plug-in": [
        *("+experiment=table", *SGD, "batching.size=79", "plugins=[slopes.py]"),
        *between("slopes", "hidden", "guess"),
    ],
    "images": [
        *("+experiment=mlp_digits", *SGD, "trainer.max_steps=5"),
        *("data.fields.pixels.type=image", "data.fields.pixels.standardize=null"),
        "model.nodes.conv={op:conv2d,input:pixels,size:4,kernel:3}",
        "model.nodes.norm={op:batch_norm,input:conv}",
        "model.nodes.drop={op:dropout,input:norm}",
        *between("flatten", "drop", "hidden"),
    ],
    "lines": ["+experiment=words", *SGD, "data.unit=line", "batching.steps=4", "model.nodes.rnn.cell=noisy", NOISY],
    "windows": [
        *("+experiment=transformer_char", *SGD, "data=text", "data.train=text.txt", "trainer.max_steps=5"),
        *("batching.size=7", "batching.steps=16", "model.nodes.stack.dropout=0.2", "model.nodes.stack.repeat=2"),
    ],
    "window of attention": [
        *("+experiment=text", *SGD, "trainer.max_steps=8"),
        *between("attention", "rnn", "drop", ",heads:2,causal:true,window:5,dropout:0.2"),
    ],
    "bucketed": [
        *("+experiment=tags", *SGD, *SPELLING),
        *("model.nodes.loss.op=crf", "model.nodes.rnn.layers=2", "model.nodes.rnn.dropout=0.3"),
    ],
    "nested padding": ["+experiment=tags", *SGD, *SPELLING, "batching=padded", "trainer.accumulate=3"],
    "noise and the whole batch": [
        *("+experiment=table", *SGD, "batching.size=79"),
        *between("formula", "hidden", "logits", ",formula:'x + normal() / 9'"),
        "model.nodes.pair={op:contrastive,input:[hidden,extra],scale:2,weight:'min(1, step / 3)'}",
        "model.nodes.rank={op:loss,input:[extra,hidden,extra],attends:{y:batch,z:batch}}",
        "model.nodes.rank.formula='mean(mean(tanh(x - z) * y, size))'",
    ],
    "strides": [
        *("+experiment=tags", *SGD, "batching.size=19"),
        "model.nodes.short={op:conv1d,input:rnn,size:4,stride:2}",
        "model.nodes.thin={op:dropout,input:short}",
        *between("attention", "[rnn,thin]", "drop"),
    ],
    "tokens": ["+experiment=tags", *SGD, "batching.tokens=12", "trainer.epochs=1"],
    "levels": ["+experiment=trees", "batching=levels", "optimizer=adagrad", "optimizer.eps=1e-3"],
    "own parses": [
        *("+experiment=trees", *SGD, "batching.size=19", "model.nodes.compose.tracker=noisy", NOISY),
        "model.nodes.compose.tracker_size=8",
        "model.nodes.parse={op:transition_loss,input:compose.transitions,target:tree}",
    ],
    "search": [
        *("+experiment=g2p_lstm", *SGD, "data.train=pairs.tsv", "data.valid=pairs.tsv", "data.test=pairs.tsv"),
        *("trainer.max_steps=12", "batching.size=10", "model.nodes.encoder.size=8", "model.nodes.decoder.size=16"),
    ],
    "forecast": [
        *("+experiment=forecast", *SGD, "data.train=series.csv", "data.time=t", "data.target=y", "data.horizon=4"),
        *("data.context=8", "trainer.max_steps=5"),
    ],
}  # fmt: skip


def outcome_of(folder):
    return json.loads((folder / "result.json").read_text()), load_file(folder / "weights.safetensors")


def assert_alike(one, other, tolerance=1e-4):
    (result, weights), (other_result, other_weights) = outcome_of(one), outcome_of(other)
    assert other_result["status"] == "finished" and other_result["steps"] == result["steps"]
    assert other_result["metrics"] == pytest.approx(result["metrics"], rel=tolerance, abs=0), other
    for name, values in weights.items():
        np.testing.assert_allclose(other_weights[name], values, rtol=0, atol=tolerance, err_msg=f"{other} {name}")


@pytest.mark.parametrize("cases", [QUICK, pytest.param(SLOW, marks=pytest.mark.slow)], ids=["quick", "slow"])
def test_three_ranks_end_where_one_process_does(cases, project, run):
    (project / "slopes.py").write_text(SLOPES)
    words = [f"{number:b}" for number in range(41)]
    (project / "pairs.tsv").write_text("".join(f"{word}\t{' '.join(word[::-1])}\n" for word in words))
    (project / "series.csv").write_text("t,y\n" + "".join(f"{t},{np.sin(t / 3):.3f}\n" for t in range(200)))
    commands = [[*words, *COMMON] for words in cases.values()]
    alone = [run(*words).folder for words in commands]
    train_all(project, 3, [[*words, f"hydra.run.dir={name}"] for name, words in zip(cases, commands)])
    for name, folder in zip(cases, alone):
        assert_alike(folder, project / name)


def test_two_ranks_go_through_stages_members_callbacks_and_a_budget(project, run):
    (project / "enough.py").write_text(PLUGIN)
    table = ["+experiment=table", *SGD, *COMMON, "trainer.members=2", "trainer.average=0.5"]
    stages = ["stages.a.model.nodes.hidden.frozen=true", "stages.b.optimizer.lr=0.02", "stages.b.trainer.patience=1"]
    cases = {
        "stages": [*table, *stages, "trainer.refit=true", "trainer.epochs=2", "data.test_fraction=0.1"],
        "stopped": [*table, "plugins=[enough.py]", "trainer.callbacks=[enough]", "trainer.epochs=9"],
    }
    alone = {name: run(*words).folder for name, words in cases.items()}
    cases["timed"] = [
        *table,
        "stages.a.optimizer=muon",
        "trainer.epochs=100000",
        "trainer.max_seconds=1",
        "trainer.checkpoint_seconds=0.1",
    ]
    train_all(project, 2, [[*words, f"hydra.run.dir={name}"] for name, words in cases.items()])
    for name, folder in alone.items():
        assert_alike(folder, project / name, 1e-3)
    assert outcome_of(project / "timed")[0]["status"] == "finished"


def test_a_run_repeats_bit_for_bit_and_resumes_on_any_number_of_ranks(project, run):
    """It stops within an epoch, so the streams' carried state must move with it."""
    start, whole = ["+experiment=text", *SGD, *COMMON, "trainer.validate_every=4"], "trainer.max_steps=12"
    run(*start, "trainer.max_steps=5", "hydra.run.dir=one")
    commands = {
        "whole": [*start, whole],
        "again": [*start, whole],
        "half": [*start, "trainer.max_steps=5"],
        "two-two": ["resume=half", whole],
        "one-two": ["resume=one", whole],
    }
    train_all(project, 2, [[*words, f"hydra.run.dir={name}"] for name, words in commands.items()])
    run("resume=half", whole, "hydra.run.dir=two-one")
    for name, tolerance in {"again": 0, "two-two": 0, "one-two": 1e-5, "two-one": 1e-5}.items():
        assert_alike(project / "whole", project / name, tolerance)


# With its own eps of 1e-10, Adagrad blows the rounding of treelstm_sst up to 2e-3 or more, between thread counts too.
@pytest.mark.slow
@pytest.mark.parametrize("command", ["tagger_ud", "lstm_char", "treelstm_sst optimizer.eps=1e-6"])
def test_two_ranks_match_on_real_data(command, data_root, run_cli, tmp_path):
    words = [*f"+experiment={command}".split(), *COMMON, "trainer.max_steps=40", f"data_root={data_root}"]
    alone = run_cli(*words).result["metrics"]["valid/loss"]
    train_all(tmp_path, 2, [[*words, "hydra.run.dir=two"]])
    assert outcome_of(tmp_path / "two")[0]["metrics"]["valid/loss"] == pytest.approx(alone, abs=2e-3)
