import json
import re
import shutil

import numpy as np
import pytest
from scipy.special import softmax

import treadle
from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.published import logits, save_model, transformers

pytestmark = pytest.mark.slow

BRIEF = ("tracking.enabled=false", "optimizer.lr=0.02", "schedule.warmup=0", "trainer.max_steps=3")
FILMS = ("model.nodes.encoder.pretrained=base", "data.train=films.csv")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{letter} {word} film,{word},{len(word) * 50 + at}"
        for at, letter in enumerate("abcdefghijkl")
        for word in ("good", "bad")
    ]
    (tmp_path / "films.csv").write_text("\n".join(["text,label,minutes", *rows]))
    (tmp_path / "texts.txt").write_text("\n".join(tiny.TEXTS), encoding="utf-8")


def exported(run, trained):
    return run("task=export", f"checkpoint={trained.folder}", "layout=huggingface", "output=out")


def predicted(run, trained, key, *keys):
    run("task=predict", f"checkpoint={trained.folder}", "input=texts.txt", "output=out.jsonl", *keys)
    with open("out.jsonl", encoding="utf-8") as lines:
        return [json.loads(line)[key] for line in lines]


def loaded(task):
    kind = getattr(transformers, f"AutoModel{task}")
    model, report = kind.from_pretrained("out", output_loading_info=True)
    assert not any(report.values())
    return model, transformers.AutoTokenizer.from_pretrained("out")


@pytest.mark.parametrize(("family", "adapter"), [("bert", 2), ("roberta", "null"), ("distilbert", 2), ("gpt2", 2)])
def test_a_classifier_gives_the_same_scores_in_transformers(run, tmp_path, family, adapter):
    save_model(family, tmp_path / "base", "ForCausalLM" if family == "gpt2" else "ForMaskedLM")
    trained = run("+experiment=finetune_classifier", *FILMS, *BRIEF, f"model.nodes.encoder.adapter={adapter}")
    output = exported(run, trained).output
    assert "AutoModelForSequenceClassification.from_pretrained('out')" in output
    model, tokenizer = loaded("ForSequenceClassification")
    theirs = np.array([logits(model, tokenizer, text) for text in tiny.TEXTS])
    assert np.allclose(predicted(run, trained, "logits", "node=logits"), theirs, atol=1e-4)
    stated = re.search(r"is above (\S+)\. ", output)
    chosen = softmax(theirs, 1)[:, 1] > (float(stated[1]) if stated else 0.5)
    assert predicted(run, trained, "label") == [model.config.id2label[int(index)] for index in chosen]


def test_a_number_is_exported_in_the_units_of_its_file(run, tmp_path):
    tiny.write_bert("base")
    number = (
        "data.fields.label.type=number",
        "data.label=minutes",
        "model.nodes.logits.size=1",
        "trainer.monitor=loss",
    )
    scaled = ("data.fields.label.standardize=true",)
    trained = run("+experiment=finetune_classifier", *FILMS, *BRIEF, *number, *scaled)
    exported(run, trained)
    model, tokenizer = loaded("ForSequenceClassification")
    theirs = [logits(model, tokenizer, text).item() for text in tiny.TEXTS]
    assert min(theirs) > 50 and np.allclose(predicted(run, trained, "label"), theirs, atol=1e-2)


def test_a_classifier_on_the_mean_becomes_a_sentence_model(run, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    tiny.write_bert("base")
    trained = run("+experiment=finetune_text", *FILMS, *BRIEF, "model.nodes.encoder.max_tokens=6")
    assert "SentenceTransformer('out')" in exported(run, trained).output
    loaded("")
    theirs = library.SentenceTransformer("out").encode(tiny.TEXTS)
    assert np.allclose(predicted(run, trained, "logits", "node=logits"), theirs, atol=1e-4)


def test_a_sentence_model_gives_a_number_in_the_units_of_its_file(run):
    library = pytest.importorskip("sentence_transformers")
    tiny.write_bert("base")
    number = ("data.label=minutes", "data.fields.label.type=number", "data.fields.label.standardize=true")
    trained = run("+experiment=finetune_text", *FILMS, *BRIEF, *number)
    exported(run, trained)
    theirs = library.SentenceTransformer("out").encode(tiny.TEXTS)[:, 0]
    assert min(theirs) > 50 and np.allclose(predicted(run, trained, "label"), theirs, atol=1e-2)


def test_a_tagger_keeps_its_scores_and_says_that_it_loses_its_transitions(run, tmp_path):
    tiny.write_bert("base")
    trained = run("+experiment=finetune_tagger", "model.nodes.encoder.pretrained=base", "data.train=tags.txt", *BRIEF)
    assert "no place for the weights of loss" in exported(run, trained).output
    (tmp_path / "texts.txt").write_text("fly from york")
    theirs = logits(*loaded("ForTokenClassification"), "fly from york")[[1, 4, 5]]  # [CLS] f ##l ##y from york
    assert np.allclose(predicted(run, trained, "logits", "node=logits")[0], theirs, atol=1e-4)


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])  # with the output layer tied, and not
def test_a_language_model_gives_the_same_scores_with_its_adapters_merged(run, tmp_path, family):
    before = save_model(family, tmp_path / "base", "ForCausalLM")
    (tmp_path / "film.txt").write_text("A good film! " * 100)
    keys = ("model.nodes.gpt.pretrained=base", "model.nodes.gpt.adapter=2", "batching.steps=16")
    trained = run("+experiment=finetune_gpt2", "data=text", "data.train=film.txt", *keys, *BRIEF)
    exported(run, trained)
    model, tokenizer = loaded("ForCausalLM")
    ids = tokenizer("A good film!")["input_ids"]
    ours = treadle.load(trained.folder).cut(end="logits")([ids])[0]
    assert np.allclose(ours, logits(model, tokenizer, "A good film!"), atol=1e-4)
    assert not np.allclose(ours, logits(*before, "A good film!"), atol=1e-2)
    assert model.lm_head.weight.equal(before[0].lm_head.weight)


def test_exporting_again_replaces_only_the_export(run, tmp_path):
    tiny.write_bert("base")
    exported(run, run("+experiment=finetune_text", *FILMS, *BRIEF))
    (tmp_path / "out/README.md").write_text("mine")
    trained = run("+experiment=finetune_classifier", *FILMS, *BRIEF)
    exported(run, trained)
    assert (tmp_path / "out/README.md").read_text() == "mine" and not (tmp_path / "out/modules.json").exists()

    command = ("task=export", f"checkpoint={trained.folder}", "layout=huggingface")
    assert "in use for something else" in run(*command, "output=base", status=2).output
    shutil.rmtree("base")
    assert "needs the files that 'encoder' started from" in run(*command, "output=out", status=2).output
    loaded("ForSequenceClassification")
