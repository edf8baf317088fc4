import json
import re

import numpy as np
import pytest

import treadle
from runner.inference.metrics.sequences import edit_distance

COMMON = ("tracking.enabled=false", "batching.size=16", "optimizer.lr=0.02")
SMALL = ("model.nodes.letters.size=16", "model.nodes.encoder.size=16")
SOUNDS = {"a": "ɑ̃", "b": "bː", "c": "k", "d": "d"}


def spoken(word):
    return " ".join(SOUNDS[letter] for letter in word)


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def metrics(outcome):
    return json.loads((outcome.folder / "result.json").read_text())["metrics"]


@pytest.fixture
def words(project):
    random = np.random.default_rng(0)
    words = ["".join(random.permutation(list(SOUNDS))[: random.integers(1, 5)]) for _ in range(200)]
    (project / "pairs.tsv").write_text("".join(f"{word}\t{spoken(word)}\n" for word in words))
    (project / "words.txt").write_text("abc\ndb\n\ncadb\n")
    return words


def test_a_decoder_learns_and_then_needs_only_the_words(run, project, words):
    decoder = ("model.nodes.sounds.size=16", "model.nodes.decoder.size=32", "trainer.epochs=14")
    trained = run("+experiment=g2p_lstm", "data.train=pairs.tsv", *COMMON, *SMALL, *decoder)
    assert metrics(trained)["valid/exact_match"] > 0.8
    model = f"checkpoint={trained.folder}"
    run("task=predict", model, "input=words.txt", "output=out.jsonl", "n_best=2")
    found = records(project / "out.jsonl")
    assert [(each["line"], each["target"]) for each in found] == [(1, "ɑ̃ bː k"), (2, "d bː"), (4, "k ɑ̃ d bː")]
    assert all(each["target_2"] != each["target"] and each["target_2_score"] < each["target_score"] for each in found)
    assert "ran to their limit" in run("task=predict", model, "prompt=abcd", "max_length=2").output
    assert "Add beam=3" in run("task=predict", model, "prompt=a", "beam=2", "n_best=3", status=2).output
    assert "d bː\n" in run("task=sample", model, "input=words.txt", "top_p=0.3").output

    # A sound that training lacks is an error like any other, and the scores are those of the written outputs.
    (project / "test.tsv").write_text("abc\tɑ̃ bː k\ndb\td ʒ bː\n")
    scores = metrics(run("task=evaluate", model, "input=test.tsv"))
    assert (scores["test/exact_match"], scores["test/edit_rate"]) == (0.5, pytest.approx(1 / 6))


def test_ctc_counts_the_targets_that_are_too_long(run, project, words):
    with open(project / "pairs.tsv", "a") as file:
        file.write("a\tk d\nab\tk k\n")
    (project / "valid.tsv").write_text("".join(f"{word}\t{spoken(word)}\n" for word in words[:20]))
    data = ("data.train=pairs.tsv", "data.valid=valid.tsv")
    trained = run("+experiment=g2p_ctc", *data, *COMMON, *SMALL, "trainer.epochs=8")
    assert re.search(r"2 of 202 targets in the train split are too long.*pairs.tsv:201", trained.output, re.S)
    assert metrics(trained)["valid/exact_match"] > 0.8
    run("task=predict", "checkpoint=last", "input=words.txt", "output=out.csv", "beam=3", "n_best=2")
    header, first, *_ = (project / "out.csv").read_text("utf-8-sig").splitlines()
    assert header == "line,source,target,target_score,target_2,target_2_score" and first.startswith("1,abc,ɑ̃ bː k,")


def test_subwords_are_trained_on_parallel_files_and_stored(run, project):
    pytest.importorskip("tokenizers")
    sacrebleu = pytest.importorskip("sacrebleu")
    pairs = [("the red house", "das rote Haus."), ("a red cat, too", "auch eine rote Katze!"), ("the cat", "die Katze")]
    for side, name in enumerate(("train.src", "train.tgt")):
        (project / name).write_text("".join(pair[side] + "\n" for pair in pairs * 20))
    (project / "test.src").write_text("the red house\na red cat, too\n")
    (project / "test.tgt").write_text("das rote Haus.\nauch eine rote Maus für 5 €!\n")
    data = ("data=parallel", "data.train=train.src", "data.test=test.src", "data.fields.target.size=30")
    small = ("model.nodes.letters.size=16", "model.nodes.sounds.size=16", "schedule.warmup=0", "trainer.monitor=chrf")
    trained = run(
        "+experiment=g2p_transformer", *data, *COMMON, *small, "trainer.epochs=25", "trainer.validate_every=50"
    )
    (project / "train.tgt").unlink()
    outputs = [each["target"] for each in treadle.load(trained.folder).predict_records([pair[0] for pair in pairs])]
    assert outputs == [pair[1] for pair in pairs]
    references = [(project / "test.tgt").read_text().splitlines()]
    for name, score in {"bleu": sacrebleu.corpus_bleu, "chrf": sacrebleu.corpus_chrf}.items():
        assert metrics(trained)[f"test/{name}"] == pytest.approx(score(outputs[:2], references).score / 100)


def test_parallel_files_must_match(run, project):
    (project / "a.en.txt").write_text("one\ntwo\nthree\n")
    (project / "a.de.txt").write_text("eins\nzwei\n\n")
    data = ("+experiment=g2p_lstm", "data=parallel", "data.train=a.en.txt", "tracking.enabled=false")
    assert "neither 'src' nor 'tgt'" in run(*data, status=2).output
    output = run(*data, "data.fields.source.column=en", "data.fields.target.column=de", status=2).output
    assert "a.en.txt has 3 lines" in output and "a.de.txt has 2 lines" in output


def test_a_model_of_sentences_starts_stops_and_scores_lines(run, project):
    (project / "lines.txt").write_text("one two three\none two three\none two three\nfour five\n" * 30)
    small = ("model.nodes.embed.size=8", "model.nodes.rnn.size=16", "trainer.epochs=25", "trainer.validate_every=100")
    model = f"checkpoint={run('+experiment=lstm_sentences', 'data.train=lines.txt', *COMMON, *small).folder}"
    (project / "prompts.txt").write_text("one\nfour\none two three\n")
    run("task=sample", model, "input=prompts.txt", "samples=2", "top_p=0.5", "output=out.txt")
    assert (project / "out.txt").read_text() == "one two three\n" * 2 + "four five\n" * 2 + "one two three\n" * 2
    run("task=sample", model, "temperature=0", "beam=3", "n_best=2", "output=best.jsonl")
    best = records(project / "best.jsonl")
    assert [each["text"] for each in best] == ["one two three", "four five"]

    (project / "score.txt").write_text("one two three\nfour five\nthree six\n")
    run("task=predict", model, "input=score.txt", "output=scores.jsonl")
    scored = records(project / "scores.jsonl")
    assert [each["text_tokens"] for each in scored] == [4, 3, 3] and scored[2]["text_log_probability"] < -8
    chances = [each["text_log_probability"] for each in scored[:2]]
    assert chances == pytest.approx([each["score"] for each in best], abs=1e-4)
    assert np.exp(chances) == pytest.approx([0.75, 0.25], abs=0.1)


@pytest.mark.parametrize(("target", "output", "edits"), [("kitten", "sitting", 3), ("ab", "", 2), ("abc", "bca", 2)])
def test_edit_distance(target, output, edits):
    assert edit_distance(target, output) == edit_distance(output, target) == edits
