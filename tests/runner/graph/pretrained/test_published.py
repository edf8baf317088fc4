"""`+experiment=pretrained` gives the answers of `transformers`, with each kind of head."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import treadle
from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.published import logits, save_model, transformers

PUBLISHED = ("+experiment=pretrained", "model.nodes.encoder.pretrained=model", "tracking.enabled=false")
LONG = "a good film from new york " * 9
TEXTS = [*tiny.TEXTS, LONG]
MOODS = {"id2label": {0: "SAD", 1: "GLAD", 2: "CALM"}}
TAGS = {"id2label": {0: "O", 1: "B-city", 2: "I-city"}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(run, table, *keys):
    pd.DataFrame(table).to_csv("in.csv", index=False)
    run(*(keys if any("checkpoint" in key for key in keys) else (*PUBLISHED, *keys)), *PREDICT)
    return [json.loads(line) for line in Path("out.jsonl").read_text(encoding="utf-8").splitlines()]


PREDICT = ("task=predict", "input=in.csv", "output=out.jsonl")


def test_a_classifier_predicts_and_evaluates_with_its_own_labels(run):
    published = save_model("distilbert", Path("model"), "ForSequenceClassification", **MOODS)
    expected = softmax([logits(*published, text) for text in TEXTS], axis=1)
    rows = predict(run, {"text": TEXTS})
    assert np.allclose([list(row["label_probabilities"].values()) for row in rows], expected, atol=1e-4)
    assert [row["label"] for row in rows] == [MOODS["id2label"][index] for index in expected.argmax(1)]

    truth = np.array([0, 1, 2, 0, 1])
    evaluate = (*PUBLISHED, "task=evaluate", "input=moods.csv", "data.text=post", "data.label=mood")
    for spelling in (truth, np.array(["sad", "Glad", "CALM"])[truth]):
        pd.DataFrame({"post": TEXTS, "mood": spelling}).to_csv("moods.csv", index=False)
        loss = run(*evaluate).result["metrics"]["test/loss"]
        assert loss == pytest.approx(-np.log(expected[np.arange(5), truth]).mean(), abs=1e-4)
    pd.DataFrame({"post": TEXTS[:2], "mood": ["sad", "cross"]}).to_csv("moods.csv", index=False)
    assert "moods.csv:3: 'cross' is not a class of the model's head" in run(*evaluate, status=2).output


def test_fine_tuning_starts_from_the_head(run):
    save_model("bert", Path("model"), "ForSequenceClassification", **MOODS)
    before = predict(run, {"text": TEXTS})
    pd.DataFrame({"text": TEXTS, "label": ["glad", "sad"] * 2 + ["sad"]}).to_csv("moods.csv", index=False)
    trained = run(*PUBLISHED, "data.train=moods.csv", "optimizer.lr=1e-4", "trainer.max_steps=3")
    after = predict(run, {"text": TEXTS}, f"checkpoint={trained.folder}")
    before, after = (pd.DataFrame([row["label_probabilities"] for row in rows]) for rows in (before, after))
    assert list(after) == ["SAD", "GLAD", "CALM"] and 0 < np.abs(after - before).to_numpy().max() < 0.02


@pytest.mark.parametrize("family", ["bert", "roberta"])  # with segments, and without
def test_a_reranker_scores_pairs(run, family):
    published = save_model(family, Path("model"), "ForSequenceClassification", num_labels=1)
    pairs = {"query": [*TEXTS, LONG], "passage": [*reversed(TEXTS), LONG + "bad"]}
    expected = [logits(*published, *pair).item() for pair in zip(*pairs.values(), strict=True)]
    columns = "data.text=[query,passage]"
    assert np.allclose([row["score"] for row in predict(run, pairs, columns)], expected, atol=1e-4)

    pd.DataFrame(pairs | {"fit": range(6)}).to_csv("fits.csv", index=False)
    trained = run(*PUBLISHED, columns, "data.train=fits.csv", "data.label=fit", "optimizer.lr=0.02")
    tuned = treadle.load(trained.folder).predict(["bad\ta good film"])["score"]
    run("task=export", f"checkpoint={trained.folder}", "layout=huggingface", "output=out")
    exported = transformers.AutoModelForSequenceClassification.from_pretrained("out")
    assert tuned[0] == pytest.approx(logits(exported, published[1], "bad", "a good film").item(), abs=1e-4)
    one = ("task=predict", f"checkpoint={trained.folder}")
    assert "reads a pair" in run(*one, "input=fits.csv", "data.text=query", status=2).output
    assert "Put a tab between them" in run(*one, "prompt=bad", status=2).output


def test_several_labels_get_a_probability_each(run):
    kind = {"problem_type": "multi_label_classification"}
    published = save_model("bert", Path("model"), "ForSequenceClassification", **MOODS, **kind)
    found = [list(row["label_probabilities"].values()) for row in predict(run, {"text": TEXTS})]
    assert np.allclose(found, expit([logits(*published, text) for text in TEXTS]), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_tagger_labels_the_words_of_its_own_tokenizer(run, family):
    model, tokenizer = save_model(family, Path("model"), "ForTokenClassification", **TAGS)
    text = "Don't fly to New-York, é!"
    (row,) = predict(run, {"text": [text]})
    encoded = tokenizer(text)
    firsts = [encoded.word_to_tokens(word).start for word in range(len(row["tags"]))]
    expected = softmax(logits(model, tokenizer, text)[firsts], axis=1)
    assert "".join(row["text"]) == text.replace(" ", "")
    assert row["tags"] == [TAGS["id2label"][index] for index in expected.argmax(1)]
    assert np.allclose(row["tags_probability"], expected.max(1), atol=1e-4)


def test_each_word_of_a_long_text_is_tagged_in_the_window_where_it_is_most_central(run):
    published = save_model("bert", Path("model"), "ForTokenClassification", **TAGS)
    words = list(np.random.default_rng(0).choice(["good", "bad", "film", "new", "york", "to"], 20))
    rows = predict(run, {"text": ["bad", " ".join(words)]}, "model.nodes.encoder.max_tokens=10", "node=head")
    windows = [logits(*published, " ".join(words[start : start + 8]))[1:-1] for start in (0, 6, 12)]
    assert np.allclose(rows[1]["head"], np.vstack([windows[0][:7], windows[1][1:7], windows[2][1:]]), atol=1e-4)

    Path("tags.conll").write_text("new B-city\nyork I-city\n\n" + "to O\n" * 90)
    assert "test/span_f1" in run(*PUBLISHED, "task=evaluate", "input=tags.conll").result["metrics"]


def test_a_masked_language_model_fills_each_mask(run):
    model, tokenizer = save_model("bert", Path("model"), "ForMaskedLM")
    expected = softmax(logits(model, tokenizer, "a [MASK] film [MASK]")[[2, 4]], axis=1)
    rows = predict(run, {"text": ["a [MASK] film [MASK]", "bad"]})
    assert [row["fills"] for row in rows] == [tokenizer.convert_ids_to_tokens(expected.argmax(1).tolist()), []]
    assert np.allclose(rows[0]["fills_probability"], expected.max(1), atol=1e-4)

    Path("gaps.csv").write_text("text,word\na [MASK] film [MASK],good !\n")
    scores = run(*PUBLISHED, "task=evaluate", "input=gaps.csv", "data.label=word").result["metrics"]
    truth = tokenizer.convert_tokens_to_ids(["good", "!"])
    assert scores["test/loss"] == pytest.approx(-np.log(expected[[0, 1], truth]).mean(), abs=1e-4)


def test_a_model_with_no_such_head_is_sent_to_its_own_experiment(run):
    tiny.write_llama("model")
    assert "LlamaForCausalLM" in (output := run(*PUBLISHED, "task=predict", "prompt=a", status=2).output)
    assert "+experiment=finetune_chat" in output
