"""A model that parses, from training to raw sentences."""

import json
import random
import re
from pathlib import Path

import pytest

import treadle
from runner.formats import brackets, trees
from tests.conftest import run_in

SMALL = ["+experiment=spinn_sst", "model.nodes.embed.size=16", "model.nodes.rnn={size:16,tracker_size:16}", "threads=1"]
QUIET = ["tracking.enabled=false", "threads=1"]


def phrase(rng, depth=0):
    """`the ADJECTIVE* NOUN`, and perhaps a preposition's phrase. One in five of those attaches low, to the noun."""
    inner = f"(1 {rng.choice(['cat', 'dog', 'film'])})"
    for _ in range(rng.randrange(3)):
        inner = f"(1 (1 {rng.choice(['old', 'red'])}) {inner})"
    more = f"(1 (1 near) {phrase(rng, 1)})" if not depth and rng.random() < 0.4 else ""
    if more and rng.random() < 0.2:
        return f"(1 (1 the) (1 {inner} {more}))"
    return f"(1 (1 (1 the) {inner}) {more})" if more else f"(1 (1 the) {inner})"


def sentence(rng):
    label, verb = rng.choice([(0, "hates"), (2, "loves")])
    return f"({label} {phrase(rng)} ({label} ({label} {verb}) {phrase(rng)}))"


def words_of(text):
    return [word for word in brackets.parse(text, True).words if word is not None]


def brackets_of(text):
    """Counted without the product's code."""
    found, opened, words = set(), [], 0
    for token in re.findall(r"\(\S+ [^()\s]+\)|[()]", text):
        if token == "(":
            opened.append(words)
        elif token == ")":
            found.add((opened.pop(), words))
        else:
            words += 1
    return found


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("spinn"), random.Random(0)
    for name, count in {"train": 400, "valid": 30, "test": 60}.items():
        (folder / f"{name}.trees").write_text("".join(f"{sentence(rng)}\n" for _ in range(count)))
    data = [f"data.{name}={folder / name}.trees" for name in ("train", "valid", "test")]
    outcome = run_in(folder, *SMALL, *data, "optimizer.lr=0.2", "trainer={epochs:8,monitor:loss}", "hydra.run.dir=run")
    assert outcome.status == 0 and "Warning" not in outcome.output, outcome.output
    return outcome


def predicted(run_cli, trained, lines, *more, name="in.txt"):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    done = run_cli("task=predict", f"checkpoint={trained.folder}", f"input={name}", "output=out.trees", *QUIET, *more)
    assert done.status == 0, done.output
    return Path("out.trees").read_text().splitlines()


def test_the_scores_are_those_of_the_trees_that_predict_writes_from_raw_sentences(trained, run_cli):
    gold, metrics = (trained.folder.parent / "test.trees").read_text().splitlines(), trained.result["metrics"]
    own = predicted(run_cli, trained, [" ".join(words_of(tree)) for tree in gold])
    assert list(map(words_of, own)) == list(map(words_of, gold))
    pairs = [(brackets_of(a), brackets_of(b)) for a, b in zip(own, gold, strict=True)]
    f1 = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert 0.9 < f1 < 1 and metrics["test/bracket_f1"] == pytest.approx(f1)
    assert metrics["test/root_accuracy"] == pytest.approx(sum(a[1] == b[1] for a, b in zip(own, gold)) / len(gold))
    assert predicted(run_cli, trained, gold, "batching.size=1") == own  # the input's trees are not looked at
    kept = predicted(run_cli, trained, gold, "parses=gold")
    assert list(map(brackets_of, kept)) == list(map(brackets_of, gold))


def test_the_names_of_metrics_say_whose_parses_they_are_on(trained, run_cli):
    def scores(*more):
        metrics = run_cli("task=evaluate", f"checkpoint={trained.folder}", "split=test", *QUIET, *more).result[
            "metrics"
        ]
        own = {name: value for name, value in metrics.items() if not name.endswith("loss") and "baseline" not in name}
        return {name.removeprefix("test/"): value for name, value in own.items()}

    own, gold = scores(), scores("parses=gold")
    assert set(gold) == {"gold_parses/accuracy", "gold_parses/root_accuracy", "gold_parses/macro_f1"}
    assert set(own) - set(gold) == {"root_accuracy", "bracket_f1"} and gold.items() < own.items()
    assert scores("batching.size=1") == scores("batching=padded") == own


def test_any_sentence_gives_one_whole_tree(trained, run_cli):
    lines = [
        "(Sadly) St. O'Toole's well-fed cat isn't in LA.",
        "cat",
        "",
        "(an aside)",
        "a ) b",
        "the old cat near dog " * 1000,
    ]
    found = predicted(run_cli, trained, lines)
    expected = [
        "-LRB- Sadly -RRB- St. O'Toole 's well-fed cat is n't in LA .",
        "cat",
        "-LRB- an aside -RRB-",
        "a -RRB- b",
        lines[-1],
    ]
    for text, words in zip(found, map(str.split, expected), strict=True):
        assert words_of(text) == words and len(brackets_of(text)) == len(words) - 1


@pytest.mark.parametrize(("node", "rows"), [("embed", 3), ("rnn.transitions", 5)])
def test_a_nodes_values_come_from_a_raw_sentence(node, rows, trained, run_cli):
    run_cli(
        "task=predict", f"checkpoint={trained.folder}", "prompt=the old cat", f"node={node}", "output=o.jsonl", *QUIET
    )
    assert len(json.loads(Path("o.jsonl").read_text())[node]) == rows


def test_python_takes_raw_sentences(trained):
    [tree] = treadle.load(trained.folder).predict(["the cat loves the old dog"])["labels_tree"]
    assert tree == "(2 (1 (1 the) (1 cat)) (2 (2 loves) (1 (1 the) (1 (1 old) (1 dog)))))"


def test_own_parses_are_drawn_beside_the_gold_trees(trained):
    pictures = [path.read_text() for path in trained.folder.parent.rglob("valid/parse/tree_*.svg")]
    assert len(pictures) == 4
    assert all("Own parse" in each and "Gold" in each and re.search("loves|hates", each) for each in pictures)


@pytest.mark.parametrize(
    ("tree", "more", "words"),
    [
        ("(1 (1 a) (0 b))", ["batching=levels"], "Use batching=shift_reduce"),
        ("(1 (1 a) (0 b) (0 c))", [], "own.trees:1: a node has 3 children.*data.binarize=true"),
        ("(1 (1 (0 a)) (0 b))", [], "own.trees:1: a node has one child.*data.collapse=true"),
        ("(1 (1 a) (0 b))", ["model.nodes.parse=null", "parses=own"], "needs a model that learns to parse"),
        (
            "(1 (1 a) (0 b))",
            ["model.nodes.rnn.input=[drop_in,labels]", "model.nodes.loss.reconstructs=true"],
            "reads 'labels'.*parses=gold",
        ),
    ],
)
def test_what_a_parser_cannot_do_is_refused(tree, more, words, run_cli):
    Path("own.trees").write_text(f"{tree}\n" * 20)
    done = run_cli(*SMALL, "data.train=own.trees", "data.valid_fraction=0", "data.labelled=true", *QUIET, *more)
    assert done.status == 2 and re.search(words, " ".join(done.output.split())), done.output


def test_a_treebank_trains_once_it_is_binary_and_can_be_monitored_on_gold_trees(run_cli):
    Path("own.trees").write_text("(S (NP (N cats)) (VP (V eat) (NP (N fish)) (A now)))\n" * 30)
    data = ["data.train=own.trees", "data.binarize=true", "data.collapse=true"]
    done = run_cli(*SMALL, *data, "parses=gold", "trainer.max_steps=2", *QUIET)
    assert done.status == 0 and done.result["objective_name"] == "valid/gold_parses/root_accuracy"
    assert "valid/root_accuracy" not in done.result["metrics"]


def test_collapsing_keeps_the_highest_label():
    tree = brackets.parse("(A (B (C (D (E x)) (F y))))", True)
    assert brackets.write(*trees.collapse(tree)) == "(A (D x) (F y))"


def test_a_pair_of_raw_sentences_gets_a_label_and_two_parses(run_cli):
    row = {"sentence1_binary_parse": "( ( a b ) c )", "sentence2_binary_parse": "( b ( c a ) )"}
    Path("own.jsonl").write_text("".join(json.dumps(row | {"gold_label": label}) + "\n" for label in "xy" * 20))
    small = "model.blocks.encoder.nodes.rnn.size=16"
    done = run_cli(
        "+experiment=spinn_snli_tracker",
        "data.train=own.jsonl",
        small,
        "optimizer.lr=0.03",
        "trainer={epochs:15,monitor:loss}",
        *QUIET,
    )
    assert done.status == 0, done.output
    assert {"valid/accuracy", "valid/gold_parses/accuracy", "valid/parse_second/bracket_f1"} < set(
        done.result["metrics"]
    )
    Path("in.csv").write_text("sentence1_binary_parse,sentence2_binary_parse\nb c a,( a ( b c ) )\n")
    assert run_cli("task=predict", "checkpoint=last", "input=in.csv", "output=out.jsonl", *QUIET).status == 0
    record = json.loads(Path("out.jsonl").read_text())
    assert (record["premise_tree"], record["hypothesis_tree"]) == ("(b (c a))", "((a b) c)") and record["label"] in "xy"
