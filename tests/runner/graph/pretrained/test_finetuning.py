import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import treadle
from ops.base.errors import InputError
from ops.runtime import buffers
from runner.base.options import parse
from runner.data.config import DataConfig
from runner.data.load import load
from runner.data.pretrained.hub import ModelFiles
from runner.data.pretrained.model_tokenizer import read_tokenizer
from runner.fields import tokenizer
from runner.fields.types.words import Text
from runner.isolation import capture
from runner.jobs.untrained import untrained
from runner.store.checkpoint import load_checkpoint, write_save
from tests.runner.graph.pretrained import tiny_models as tiny

CLASSIFY = ("+experiment=finetune_text", "model.nodes.encoder.pretrained=bert", "data.train=films.csv")
QUICK = ("tracking.enabled=false", "optimizer.lr=0.01", "schedule.warmup=0", "batching.size=8")
BRIEF = (*CLASSIFY, *QUICK, "trainer.max_steps=4")


@pytest.fixture(autouse=True)
def films(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_bert("bert")
    rows = [f"{letter} {word} film,{word}" for letter in tiny.LETTERS for word in ("Good", "bad")]
    (tmp_path / "films.csv").write_text("\n".join(["text,label", *rows, "good " * 30 + ",Good"]))
    (tmp_path / "texts.txt").write_text("\n".join(tiny.TEXTS), encoding="utf-8")


def changed(outcome):
    """The weights of `encoder` that differ from the pretrained ones, or that it lacks."""
    before, after = tiny.opened("bert")[1].arrays(), treadle.load(outcome.folder).weights
    return {name for name in after if name.startswith("encoder") and not np.array_equal(after[name], before.get(name))}


def test_a_classifier_learns_and_its_checkpoint_stands_alone(run, tmp_path):
    trained = run(*CLASSIFY, *QUICK, "trainer.epochs=8", "data.valid=films.csv")
    assert "1 of 53 texts of 'text' have more than 24 tokens" in trained.output and "films.csv:54" in trained.output
    shutil.rmtree("bert")
    (tmp_path / "new.txt").write_text("a GOOD film\nz bad film\n")
    run("task=predict", f"checkpoint={trained.folder}", "input=new.txt", "output=out.txt")
    assert [line.split("\t")[0] for line in (tmp_path / "out.txt").read_text().splitlines()] == ["Good", "bad"]
    run("task=evaluate", f"checkpoint={trained.folder}", "input=films.csv", "tracking.enabled=false")


@pytest.mark.parametrize(
    ("keys", "steps"), [(["trainer.min_steps=7"], 8), ([], 60), (["trainer.epochs=1"], 2), (["trainer.max_steps=3"], 3)]
)
def test_a_small_file_gets_more_epochs_unless_the_length_is_given(run, keys, steps):
    outcome = run(*CLASSIFY, "tracking.enabled=false", "trainer.validate_every=100", *keys)  # two batches an epoch
    assert f"Trained for {steps} steps" in outcome.output


def test_every_split_of_one_file_is_tokenised():
    config = parse(DataConfig, {"train": "films.csv", "fields": {"text": {"type": "text"}}, "test_fraction": 0.2})
    splits = load(config, ready=tiny.opened("bert")[2].fields).splits
    for examples in (splits["train"], splits["valid"], splits["test"]):
        texts = [Path("films.csv").read_text().splitlines()[line - 1].split(",")[0] for line in examples.lines]
        rows = [ids[:23] + ids[-1:] if len(ids) > 24 else ids for ids in tiny.ids_of(tiny.opened("bert"), texts)]
        assert examples.values["text"].tolist() == [each for ids in rows for each in ids]


def test_embeddings_need_no_training(run, tmp_path):
    embed = ("+experiment=finetune_text", "model.nodes.encoder.pretrained=bert", "task=predict", "input=texts.txt")
    run(*embed, "node=pool", "output=out.npy")
    parts = tiny.opened("bert")
    expected = [tiny.hidden_states(parts, [ids]).mean(0) for ids in tiny.ids_of(parts, tiny.TEXTS)]
    assert np.allclose(np.load("out.npy"), expected, atol=1e-5)
    assert "needs a trained model" in run(*embed, "node=logits", status=2).output


def test_lower_layers_stay_fixed_and_get_no_backward_pass(run):
    moved = changed(run(*BRIEF, "model.nodes.encoder.frozen=1"))
    assert moved and all(name.startswith("encoder.layers.1.") for name in moved)
    parts = tiny.opened("bert", frozen=1)
    network, path = tiny.network_on(parts, [[2, 9, 3]], training=True)
    network.backward({path: 1.0})
    busy = {node for node, calls in network._last.plan.backward.items() if calls}
    assert busy and all(node.startswith("encoder.layers.1.") for node in busy)
    assert not changed(run(*BRIEF, "model.nodes.encoder.frozen=true"))


def test_rates_decay_by_depth():
    nodes = tiny.opened("bert", lr_decay=0.5, lr_factor=2)[0].nodes
    paths = ("embed", "norm", "layers.0.attend", "layers.1.grow")
    assert [nodes[f"encoder.{path}"].rates.lr_factor for path in paths] == [0.5, 0.5, 1, 2]


@pytest.mark.parametrize(
    ("keys", "inside"),
    [
        (["adapter=2"], ("layers.0.", "layers.1.")),
        (["adapter=2", "frozen=1"], ("layers.1.",)),
        (["frozen=true", "layers.attend.adapter=2"], ("layers.0.attend.", "layers.1.attend.")),
    ],
)
def test_only_adapters_train(run, keys, inside):
    trained = run(*BRIEF, *(f"model.nodes.encoder.{key}" for key in keys))
    moved, weights = changed(trained), treadle.load(trained.folder).weights
    assert all(name.endswith(("_up", "_down")) and name.removeprefix("encoder.").startswith(inside) for name in moved)
    assert all(weights[f"encoder.{place}{'' if 'attend' in place else 'attend.'}W_v_up"].any() for place in inside)


def test_the_saves_of_a_refit_hold_only_what_trains(run, monkeypatch):
    stored = set()

    def write_and_look(checkpoint, path, frozen):
        write_save(checkpoint, path, frozen)
        stored.update(name for name in load_file(path) if "encoder" in name)

    monkeypatch.setattr("runner.store.folder.write_save", write_and_look)
    run(*BRIEF, "model.nodes.encoder.adapter=2", "trainer.refit=true")
    assert any("refit" in name for name in stored)
    assert all("_up" in name or "_down" in name for name in stored)


def test_saves_hold_only_what_trains(run):
    trained = run(*BRIEF, "model.nodes.encoder.adapter=2", "trainer.checkpoint_every=1")
    shutil.rmtree("bert")
    saves = sorted(trained.folder.glob("checkpoints/*"))
    assert len(saves) == 2
    for save in saves:
        stored = [name for name in load_file(save) if "encoder" in name]
        assert stored and all("_up" in name or "_down" in name for name in stored)
        assert treadle.load(save).weights.keys() == treadle.load(trained.folder).weights.keys()
    run(f"resume={trained.folder}", "trainer.max_steps=6", "hydra.run.dir=moved")

    shutil.copy(shutil.copytree("moved", "other") + "/weights.safetensors", "alone.safetensors")
    assert len(treadle.load("alone.safetensors").predict("a good film")) == 1
    Path("other/weights.safetensors").unlink()
    assert "its frozen weights are in" in run("resume=other", status=2).output


def test_fixed_weights_ask_for_no_memory_to_train(monkeypatch):
    weights = tiny.opened("bert")[1]
    size = sum(len(each.data) * each.data.strides[0] for each in weights.values())
    monkeypatch.setattr(buffers, "memory_limit", lambda: 5 * size)
    assert tiny.opened("bert", frozen=True)
    with pytest.raises(InputError, match="training this model needs"):
        tiny.opened("bert")


def test_the_isolation_configs_are_no_second_copy_of_a_large_model(monkeypatch, tmp_path):
    graph, weights, _ = parts = tiny.opened("bert")
    network, _ = tiny.network_on(parts, [[2, 9, 3]])
    monkeypatch.setattr(capture, "MOST_IN_ALL", 1000)
    capture.write_configs(graph, weights, network._last.batch, tmp_path / "configs")
    logged = [item for path in tmp_path.glob("configs/*.safetensors") for item in load_file(path).items()]
    assert 500 < sum(array.size for name, array in logged if name.startswith("weights/")) <= 1000


def test_a_frozen_adapter_is_refused(run):
    keys = ("model.nodes.logits.adapter=2", "model.nodes.logits.frozen=true")
    assert "would never train" in run(*BRIEF, *keys, status=2).output


def test_resuming_with_the_first_command_is_exact(run):
    command = (
        *CLASSIFY,
        *QUICK,
        "schedule.name=constant",
        "model.nodes.encoder={frozen: 1, lr_decay: 0.9, adapter: 2}",
    )
    whole, half = run(*command, "trainer.max_steps=4"), run(*command, "trainer.max_steps=2")
    keys = [f"model.nodes.encoder.{key}" for key in ("frozen=1", "lr_decay=0.9", "adapter=2", "pretrained=bert")]
    resumed = run(f"resume={half.folder}", "trainer.max_steps=4", *keys)
    a, b = (load_checkpoint(each.folder, "last") for each in (whole, resumed))
    assert a.step == b.step == 4 and a.weights.keys() == b.weights.keys()
    assert all(np.array_equal(a.weights[name], array) for name, array in b.weights.items())


def test_a_cut_brings_the_tokenizer_and_takes_adapters(run, tmp_path):
    first = run(*BRIEF)
    shutil.rmtree("bert")
    nodes = {
        "part": {"checkpoint": str(first.folder), "end": "pool", "weights": "freeze", "adapter": 2},
        "logits": {"op": "dense", "input": "part", "size": "label.classes"},
        "loss": {"op": "cross_entropy", "input": "logits", "target": "label"},
    }
    tiny.write_experiment(tmp_path, "cut", nodes, data="table")
    second = run("+experiment=cut", "data.train=films.csv", "trainer.max_steps=2")
    old, new = treadle.load(first.folder), treadle.load(second.folder)
    assert new.vocabulary("text") == tiny.PIECES
    assert np.array_equal(new.weights["part.encoder_embed.weight"], old.weights["encoder.embed.weight"])
    assert new.weights["part.encoder_layers_0_grow.weight_up"].any()


def test_a_second_text_shares_the_encoder():
    nodes = {"a": {"pretrained": "bert", "input": "x", "frozen": 1, "adapter": 2}, "b": {"share": "a", "input": "y"}}
    specs = {"x": Text().fitted(name="x"), "y": Text(shares="x").fitted(name="y")}
    graph, weights, schema = untrained({"nodes": nodes}, specs, None)
    assert schema.entries["y"] == tiny.PIECES and all(name.startswith("a.") for name in weights)
    assert [graph.nodes[f"b.layers.{index}.grow"].op.adapter for index in (0, 1)] == [None, 2]


@pytest.mark.parametrize("strategy", ["bucketed", "padded"])
def test_a_tagger_sees_whole_sentences_and_answers_by_word(run, tmp_path, strategy):
    tagger = ("+experiment=finetune_tagger", "model.nodes.encoder.pretrained=bert", "data.train=tags.txt")
    trained = run(*tagger, *QUICK, f"batching.strategy={strategy}", "trainer.epochs=5")
    assert "span_f1" in json.dumps(trained.result)
    (tmp_path / "new.txt").write_text("fly from new york\nfrom rome\n")
    run("task=predict", f"checkpoint={trained.folder}", "input=new.txt", "output=out.conll")
    assert (tmp_path / "out.conll").read_text().split()[1::3] == ["O", "O", "B-city", "I-city", "O", "B-city"]

    run("task=predict", f"checkpoint={trained.folder}", "input=new.txt", "node=word", "output=out.jsonl")
    words = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["word"]
    parts = tiny.opened("bert")
    parts[1].assign({name: array for name, array in treadle.load(trained.folder).weights.items() if name in parts[1]})
    states = tiny.hidden_states(parts, tiny.ids_of(parts, ["fly from new york"]))
    assert np.allclose(words, states[[1, 4, 5, 6]], atol=1e-4)  # [CLS] f ##l ##y from new york [SEP]


def test_a_tagger_learns_words_past_its_limit(run, tmp_path):
    sentences = ("to O\n" * 9 + ending for ending in ("york B-city\n\n", "film O\n\n", "new B-city\n\n"))
    (tmp_path / "long.conll").write_text("".join(sentences) * 8)
    tagger = ("+experiment=finetune_tagger", "model.nodes.encoder.pretrained=bert", "model.nodes.encoder.max_tokens=6")
    trained = run(*tagger, *QUICK, "data.train=long.conll", "data.valid=long.conll", "trainer.max_steps=30")
    assert trained.result["metrics"]["valid/accuracy"] == 1 and "cut" not in trained.output


def test_a_classifier_tells_the_two_texts_of_a_pair_apart(run, tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,label\n" + "good,bad,first\nbad,good,second\n" * 8)
    pairs = ("data.train=pairs.csv", "data.valid=pairs.csv", "data.text=[a,b]", "model.nodes.encoder.frozen=1")
    trained = run(*CLASSIFY[:2], *QUICK, *pairs, "trainer.max_steps=40")
    assert trained.result["metrics"]["valid/accuracy"] == 1
    table = treadle.load(trained.folder).weights["encoder.segment.weight"]  # which `frozen: 1` counts as an embedding
    assert np.array_equal(table, tiny.bert_arrays()["embeddings.token_type_embeddings.weight"])


@pytest.mark.parametrize("task", ["graph", "profile", "isolate"])
def test_the_tools_see_ordinary_nodes(run, task):
    assert "encoder.layers.1.attend" in run(*CLASSIFY, f"task={task}", "tracking.enabled=false").output


def test_a_long_text_gives_the_same_ids_in_parts(tmp_path, monkeypatch):
    folder = tmp_path / "bert"
    tiny.write_bert(folder, vocab_size=tiny.write_byte_pairs(folder, ["<|endoftext|>"]))
    (folder / "vocab.txt").unlink()
    byte_pairs = read_tokenizer(ModelFiles(str(folder)), "GPT2Tokenizer")
    text = "".join(np.random.default_rng(0).choice(["good", " film", " ", "\n", "\n\n", "'s", "é", "!"], 500))
    whole = list(next(byte_pairs.ids(iter([text]))))
    monkeypatch.setattr(tokenizer, "PART", 7)
    assert list(next(byte_pairs.ids(iter([text])))) == whole and byte_pairs.decode(whole) == text
