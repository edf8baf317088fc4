import pytest

from ops.base.errors import InputError
from runner.base.paths import list_configs
from runner.config.command import open_command
from runner.config.compose import compose
from runner.tasks import TASKS
from tests.tiny import EXPERIMENT, write_tiny


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(*words, mine=None):
        if mine is not None:
            write_tiny(tmp_path, "mine", mine)
            words = ("+experiment=mine", *words)
        with open_command(list(words), TASKS) as command:
            request = compose(command)
            return request.config(request.resolved(tmp_path / "out"))

    return build


def test_the_shipped_experiments_are_listed():
    assert "lstm_char" in list_configs("experiment")


def test_every_shipped_experiment_composes(config, shipped_experiment):
    name = shipped_experiment
    built = config(f"+experiment={name}", *(["data.train=a.csv"] if name == "classify_text" else []))
    assert built.name == name and built.model["nodes"]


@pytest.mark.parametrize(
    "text",
    [
        "model: char_rnn\nmodel.nodes.rnn.size: 9\nbatching: padded\nbatching.size: 5\noptimizer: sgd",
        "model: {nodes: {rnn: {size: 9}}}\nbatching: {strategy: padded, size: 5}\noptimizer: {name: sgd}",
        "\ufeff# @package _global_\ndefaults:\n  - override /model: char_rnn\n  - override /batching: padded\n"
        "  - /optimizer: sgd\n  - _self_\nmodel: {nodes: {rnn: {size: 9}}}\nbatching: {size: 5}",
        "defaults: [lstm_char]\nmodel.nodes.rnn.size: 9\nbatching: padded\nbatching.size: 5\noptimizer: sgd",
    ],
)
def test_ways_to_write_an_experiment(config, text):
    built = config(mine=text)
    assert built.model["nodes"]["rnn"]["size"] == 9 and built.model["nodes"]["rnn"]["op"] == "recurrence"
    assert (built.name, built.batching.strategy, built.batching.size) == ("mine", "padded", 5)
    assert built.optimizer == config("optimizer=sgd").optimizer


def test_inline_sections_inherit_nothing(config):
    model = "model: {nodes: {out: {op: dense, input: x, size: 1}}}\n"
    built = config(mine=model + "data: {train: a.csv, fields: {x: {type: number}}}")
    assert list(built.model["nodes"]) == ["out"] and list(built.data.fields) == ["x"] and built.data.source is None


def test_changing_an_op_drops_its_options(config):
    built = config(mine="model: char_rnn\nmodel.nodes: {rnn: {op: tanh}}")
    assert built.model["nodes"]["rnn"] == {"op": "tanh", "input": "embed"}


def test_own_groups_come_first_and_extend_others(config, tmp_path):
    (tmp_path / "conf/optimizer").mkdir(parents=True)
    (tmp_path / "conf/optimizer/adam.yaml").write_text("name: adam\nlr: 0.5")
    (tmp_path / "conf/optimizer/lent é.yml").write_text("defaults: [adam]\nbeta1: 0.25", encoding="utf-16")
    built = config("optimizer=lent é").optimizer
    assert (built.lr, built.options["beta1"]) == (0.5, 0.25)


def test_a_group_on_the_command_line_replaces_its_section(config):
    built = config("data.seed=3", "data=shakespeare", "batching=padded", "optimizer=sgd", mine=EXPERIMENT)
    assert (built.data.train, built.data.source, built.data.seed) == (None, "shakespeare", 3)
    assert (built.batching.strategy, built.batching.size) == ("padded", 4)
    assert built.optimizer == config("optimizer=sgd").optimizer
    assert config("batching=stateful", mine=EXPERIMENT).batching.steps == 8


def test_vocabulary_options_outlast_a_change_of_data(config):
    words = config("data=atis", mine="data: ud_ewt\ndata.fields.words.min_count: 3").data.fields["words"]
    assert (words.min_count, words.heads) == (3, None)


def test_new_training_data_clears_inherited_splits(config):
    mine = "data: {name: text, train: a, valid: b, test: c}"
    assert config(mine=mine).data.test == "c"
    data = config("data.valid=e", "data.train=d", mine=mine).data
    assert (data.train, data.valid, data.test) == ("d", "e", None)


def test_epochs_beat_only_an_inherited_step_limit(config):
    assert config("trainer.epochs=2", mine=EXPERIMENT).trainer.max_steps is None
    assert config("trainer.max_steps=3", "trainer.epochs=2", mine=EXPERIMENT).trainer.max_steps == 3
    assert config("~trainer.max_steps", mine=EXPERIMENT).trainer.max_steps is None


@pytest.mark.parametrize(
    "text", ["Hello, world", "é! (a=b)", "123", "null", "${seed}", "\\${", "'a'", "a\nb", "[1]", ""]
)
def test_a_prompt_stays_text(config, text):
    assert config(f"prompt={text}", mine="data.seed: ${seed}").prompt == text


def test_paths_columns_and_formulas_stay_text(config):
    formula = "max(x, 0) * sigmoid(1.702 * x)"
    words = ["data=table", "data.train=données (1), v=2.csv", "data.text=007", "data.label=null", "plugins=[é.py,b.py]"]
    built = config(*words, f"model.nodes.rnn.formula={formula}")
    assert (built.data.train, built.data.text, built.data.label) == ("données (1), v=2.csv", "007", "null")
    assert built.plugins == ["é.py", "b.py"] and built.model["nodes"]["rnn"]["formula"] == formula


def test_interpolation_sees_overrides_and_the_environment(config, monkeypatch):
    monkeypatch.setenv("CORPUS", "a.txt")
    built = config("seed=7", mine="model.nodes.rnn.size: ${seed}\ndata.train: ${oc.env:CORPUS}")
    assert (built.model["nodes"]["rnn"]["size"], built.data.train) == (7, "a.txt")


def test_a_broken_experiment_leaves_the_others_alone(config, tmp_path):
    write_tiny(tmp_path, "broken", "a: [")
    assert config("+experiment=lstm_char").name == "lstm_char"


@pytest.mark.parametrize(
    "words, mine, message",
    [
        (["+experiment=lstm_chr"], None, "override .experiment=lstm_chr: .*Did you mean 'lstm_char'"),
        (["+trainer.epcohs=1"], None, "override .trainer.epcohs=1: .*Did you mean 'epochs'"),
        (["epochs=1"], None, "Did you mean 'trainer.epochs'"),
        (["optimizer.lr=fast"], None, "override optimizer.lr=fast: .*must be a number"),
        (["optimizer.lr=1,2"], None, "Add -m"),
        (["data=shakespear"], None, "Did you mean 'shakespeare'"),
        (["task=trian"], None, "Did you mean 'train'"),
        (["threads=0"], None, "at least 1"),
        (["seed"], None, "not KEY=VALUE"),
        (["seed={a: [}"], None, "override seed="),
        (["~nothing"], None, "nothing to remove"),
        ([], "seed: 1\ntrainer:\n  epochs: 0", "experiments/mine.yaml:3: "),
        ([], "seed: 1\ntrainer.patiense: 0", "experiments/mine.yaml:2: .*'patience'"),
        ([], "seed: 1\nbatching: padd", "experiments/mine.yaml:2: .*'padded'"),
        ([], "defaults:\n  - override /modle: x", "experiments/mine.yaml:2: .*'model'"),
        ([], "defaults: [mine]", "experiments/mine.yaml"),
        ([], "\nseed: ${nowhere}", "experiments/mine.yaml:2: .*nowhere"),
        ([], "seed: ${seed}", "experiments/mine.yaml:1: "),
        ([], "- a", "experiments/mine.yaml:1: a config is a mapping"),
    ],
)
def test_errors_give_the_place_and_the_fix(config, words, mine, message):
    with pytest.raises(InputError, match=message):
        config(*words, mine=mine)


@pytest.mark.parametrize(
    "words, expected",
    [
        (["optimizer=adam"], 0.999),
        (["optimizer=lion"], 0.99),
        (["optimizer.name=lion"], 0.99),
        (["optimizer=adam", "optimizer.beta2=0.5"], 0.5),
    ],
)
def test_an_optimisers_option_is_interpolated_by_the_key_that_sets_it(config, words, expected):
    assert config(*words, "trainer.clip_norm=${optimizer.beta2}", mine="seed: 1").trainer.clip_norm == expected
