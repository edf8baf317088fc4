import json

import numpy as np
import pytest

from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.published import save_model, torch

library = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
pytestmark = pytest.mark.slow

TEXTS = [*tiny.TEXTS, "a good film from new york " * 9]
EMBED = ("+experiment=embed_text", "model.nodes.encoder.pretrained=model", "task=predict", "node=pool")


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")


def publish(folder, mode="mean", layers=(), family="bert", **settings):
    save_model(family, folder / "base", "")
    parts = [modules.Transformer(str(folder / "base")), modules.Pooling(tiny.WIDTH, mode), *layers]
    parts[0].max_seq_length = 30
    library.SentenceTransformer(modules=parts, **settings).save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def assert_agrees(run, *keys, **options):
    run(*EMBED, "input=texts.txt", "output=out.npy", *keys)
    assert np.allclose(np.load("out.npy"), library.SentenceTransformer("model").encode(TEXTS, **options), atol=1e-4)


def test_pooling_dense_layers_and_normalising_are_followed(run, tmp_path):
    dense = [modules.Dense(3 * tiny.WIDTH, 7), modules.Dense(7, 5, False, torch.nn.Identity())]
    layers = [*dense, modules.Dropout(), modules.LayerNorm(5), modules.Normalize()]
    publish(tmp_path, ["max", "cls", "mean_sqrt_len_tokens"], layers)
    assert_agrees(run)


def test_the_older_files_give_the_limit_the_case_and_the_order_of_the_modes(run, tmp_path):
    folder = publish(tmp_path, family="roberta")
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    flags = {f"pooling_mode_{mode}": True for mode in ("lasttoken", "mean_tokens")}
    (folder / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": tiny.WIDTH} | flags))
    assert_agrees(run)


def test_the_default_prompt_or_a_chosen_one_goes_before_each_text(run, tmp_path):
    publish(tmp_path, prompts={"query": "to ", "document": "from "}, default_prompt_name="query")
    assert_agrees(run)
    assert_agrees(run, "model.nodes.encoder.prompt=document", prompt_name="document")
    assert_agrees(run, "model.nodes.encoder.prompt=new: ", prompt="new: ")


@pytest.mark.parametrize(("family", "task"), [("bert", ""), ("qwen2", "ForCausalLM")])
def test_a_model_with_no_such_files_is_pooled_as_the_library_does(run, tmp_path, family, task):
    save_model(family, tmp_path / "model", task)
    assert_agrees(run)


def test_fine_tuned_vectors_find_their_partners_and_load_in_the_library(run, tmp_path):
    publish(tmp_path, layers=[modules.Dense(tiny.WIDTH, 9), modules.Normalize()])
    rows = [f"{first},{second}" for first, second in zip("abcdefgh", "stuvwxyz", strict=True)]
    (tmp_path / "pairs.csv").write_text("\n".join(["q,a", *rows]))
    keys = ("+experiment=finetune_embeddings", EMBED[1], "data.text=[q,a]", "tracking.enabled=false")
    before = run(*keys, "task=evaluate", "input=pairs.csv").result["metrics"]
    trained = run(*keys, "data.train=pairs.csv", "data.valid=pairs.csv", "optimizer.lr=0.01", "trainer.max_steps=60")
    assert before["test/recall"] < 0.5 and trained.result["metrics"]["valid/recall"] == 1

    run("task=predict", f"checkpoint={trained.folder}", "input=texts.txt", "output=out.npy")
    run("task=export", f"checkpoint={trained.folder}", "layout=huggingface", "output=tuned")
    assert np.allclose(np.load("out.npy"), library.SentenceTransformer("tuned").encode(TEXTS), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", ".Normalize", ".WordWeights", "a module WordWeights"),
        ("modules.json", ".Pooling", ".CNN", "lists Transformer, CNN"),
        ("modules.json", '"1_Pooling"', '"../1_Pooling"', "outside its folder"),
        ("1_Pooling/config.json", '"mean"', '"weightedmean"', "mode 'weightedmean'"),
        ("1_Pooling/config.json", "true", "false", "include_prompt"),
        ("2_Dense/config.json", "Tanh", "Mish", "activation torch.nn.modules.activation.Mish"),
    ],
)
def test_what_cannot_be_honoured_is_refused(run, tmp_path, file, old, new, message):
    layers = [modules.Dense(tiny.WIDTH, 7), modules.Normalize()]
    path = publish(tmp_path, layers=layers, prompts={"query": "to "}, default_prompt_name="query") / file
    path.write_text(path.read_text().replace(old, new))
    assert message in run(*EMBED, "input=texts.txt", status=2).output
