"""A project as people who know Hydra lay it out, in a folder of its own with a primary config called `train`."""

import json
import logging
import sys

import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from ops.base.errors import InputError
from runner.jobs.launch import run_job
from runner.tasks import TASKS
from tests.tiny import TINY, job_results, write_tiny

FLAGS = ("--config-dir", "configs", "--config-name", "train")
FILES = {
    "train": """
        # @package _global_
        defaults:
          - _self_
          - data: fox
          - model: small.yaml
          - trainer: default
          - paths: default
          - hydra: default
          - experiment: null
          - search: null
          - optional local: default
          - debug: null
        task_name: fit
        width: 8
        threads: 1
        tracking: {enabled: false}
        batching: {strategy: stateful, size: 4, steps: 8}
        """,
    "data/fox": "defaults: [text]\ntrain: ${paths.data_dir}/tiny.txt",
    "model/small": """
        nodes:
          embed: {op: embedding, input: chars, size: 4}
          rnn: {op: recurrence, input: embed, cell: lstm, size: "${width}"}
          logits: {op: dense, input: rnn, size: next_char.classes}
          loss: {op: cross_entropy, input: logits, target: next_char}
        """,
    "trainer/default": "max_steps: 4\nclip_norm: 5",
    "trainer/quick": "defaults: [default]\nmax_steps: 2",
    "paths/default": "data_dir: ${hydra:runtime.cwd}\nlogs: ${oc.env:LOGS,logs}\noutput: ${hydra:runtime.output_dir}",
    "hydra/default": """
        run:
          dir: ${paths.logs}/${task_name}/${now:%Y%m%d-%H%M%S-%f}
        sweep:
          dir: ${paths.logs}/sweeps/${now:%H%M%S-%f}
          subdir: job${hydra.job.num}
        """,
    "experiment/wide": """
        # @package _global_
        defaults:
          - override /trainer: quick
          - override /optimizer: sgd
        width: 12
        optimizer: {lr: 0.05}
        """,
    "search/grid": "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      width: 3,5",
    "debug/early": "# @package _global_\ndefaults: [_self_, /schedule/mine@schedule]\nschedule: {warmup: 1, floor: .5}",
    "schedule/mine": "name: linear\nwarmup: 2",
}
OWN_CODE = """
import json, os
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.core.utils import run_job

class Notes(Callback):
    def __init__(self, path):
        self.path = path

    def note(self, *what):
        with open(self.path, "a") as file:
            print(json.dumps(what), file=file)

    def on_run_start(self, config, **rest): self.note("run", config.width)
    def on_multirun_start(self, config, **rest): self.note("multirun")
    def on_multirun_end(self, config, **rest): self.note("multirun_end")
    def on_job_start(self, config, **rest): self.note("job", os.getcwd(), os.environ.get("COLOUR"))
    def on_job_end(self, config, job_return, **rest): self.note("job_end", job_return.status.name)

class Halving(Sweeper):
    def __init__(self, rounds):
        self.rounds = rounds

    def setup(self, *, hydra_context, task_function, config):
        self.config, self.hydra_context = config, hydra_context
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments):
        for number in range(self.rounds):
            batch = [[*arguments, f"optimizer.lr={0.5 ** number / 10}"]]
            self.validate_batch_is_legal(batch)
            Notes("scores").note(self.launcher.launch(batch, initial_job_idx=number)[0].return_value)

class Backwards(Launcher):
    def setup(self, *, hydra_context, task_function, config):
        self.parts = hydra_context, task_function, config

    def launch(self, job_overrides, initial_job_idx):
        context, task, master = self.parts
        configs = [context.config_loader.load_sweep_config(master, list(words)) for words in job_overrides]
        Notes("launched").note(len(configs))
        return [run_job(task, each, "hydra.sweep.dir", "hydra.sweep.subdir", context) for each in configs[::-1]][::-1]
"""
NOTES = ("+hydra.callbacks.notes._target_=own_code.Notes", "+hydra.callbacks.notes.path=${hydra:runtime.cwd}/notes")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace("\n        ", "\n").strip() + "\n")


def notes(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def run(run_cli, tmp_path):
    write_tiny(tmp_path)
    for name, text in FILES.items():
        write(tmp_path / "configs" / f"{name}.yaml", text)
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    yield lambda *words: run_cli(*FLAGS, *words)
    sys.modules.pop("own_code", None)


@pytest.fixture
def shown(run):
    def show(*words, part="job"):
        outcome = run(*words, "--cfg", part)
        assert outcome.status == 0, outcome.output
        return yaml.safe_load(outcome.output)

    return show


def test_it_trains_resumes_and_sweeps(run, run_cli, tmp_path):
    first = run("experiment=wide")
    assert (first.status, first.result["steps"], first.folder.parent) == (0, 2, tmp_path / "logs/fit"), first.output
    more = run("experiment=wide", "width=12", "resume=last", "trainer.max_steps=3")
    assert (more.status, more.result["steps"]) == (0, 3) and "Resuming after step 2" in more.output
    assert run("resume=last", "width=13").status == 2
    sweep = run("search=grid", "trainer=quick")
    assert sweep.status == 0 and list(job_results(sweep.folder)) == ["job0", "job1"], sweep.output
    again = run_cli("-m", "resume=last")  # it remembers the flags
    assert again.folder == sweep.folder and again.output.count("Already finished") == 2


def test_defaults_lists_follow_hydra(shown, tmp_path):
    wide = shown("experiment=wide", "optimizer=adagrad", "--resolve")
    assert (wide["optimizer"]["name"], wide["optimizer"]["lr"]) == ("adagrad", 0.05)  # the experiment is later
    assert (wide["trainer"]["max_steps"], wide["trainer"]["clip_norm"], wide["name"]) == (2, 5, "wide")
    assert wide["model"]["nodes"]["rnn"]["size"] == 12
    schedule = shown("debug=early")["schedule"]
    assert (schedule["name"], schedule["warmup"], schedule["floor"]) == ("linear", 2, 0.5)
    assert shown("~trainer")["trainer"]["max_steps"] is None
    write(tmp_path / "configs/local/default.yaml", "# @package trainer\nepochs: 7")
    assert shown()["trainer"]["epochs"] == 7


def test_own_groups_and_experiments_need_no_primary_config(run_cli, tmp_path):
    write(tmp_path / "conf/trainer/quick.yaml", "epochs: 1")
    write(tmp_path / "conf/experiment/mine.yaml", "# @package _global_\ndefaults:\n  - override /trainer: quick")
    for words in ["trainer=quick"], ["+trainer=quick"], ["+experiment=mine"], ["trainer=quick", "experiment=lstm_char"]:
        assert yaml.safe_load(run_cli(*words, "--cfg").output)["trainer"]["epochs"] == 1
    write(tmp_path / "conf/config.yaml", "seed: 5")
    config = yaml.safe_load(run_cli("+experiment=lstm_char", "optimizer=sgd", "--cfg").output)
    assert (config["seed"], config["schedule"]["name"], config["optimizer"]["name"]) == (5, "linear", "sgd")


def test_the_flags_that_show_a_config(run, shown, monkeypatch):
    assert shown()["model"]["nodes"]["rnn"]["size"] == "${width}"
    assert shown("--package", "model.nodes.rnn", "--resolve")["size"] == 8
    assert list(shown(part="hydra")) == ["hydra"] and {"hydra", "model"} <= shown(part="all").keys()
    monkeypatch.setenv("LOGS", "elsewhere")
    assert shown("--resolve", part="hydra")["hydra"]["run"]["dir"].startswith("elsewhere/fit/2")
    assert "trainer/quick" in run("experiment=wide", "--info", "defaults").output
    assert "max_steps: 4" in run("--info").output


@pytest.mark.parametrize(
    "line, expected", [("run +experiment=ti", "+experiment=tiny"), ("run trainer.max_st", "trainer.max_steps=")]
)
def test_completion(run, run_cli, monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", line)
    assert run_cli("-sc", "query=bash").output.split() == [expected]
    assert run_cli("-sc", "install=bash").output.split()[-1] == "run"


@pytest.mark.parametrize(
    "words, message",
    [
        (["widht=3"], "override widht=3: unknown key 'widht'. Did you mean 'width'?"),
        (["paths.log=x"], "No ${paths.log} in this config reads it"),
        (["width=3", "model.nodes.rnn.size=4"], "No ${width}"),
        (["model=char_rnn"], "train.yaml:14: unknown key 'width'. A key of your own must be read"),
        (["trainer=quik"], "Did you mean 'quick'"),
        (["seed=${nothing}"], "override seed=${nothing}: "),
        (["data.train=???"], "must be given a value"),
        (["--config-name", "trian"], "Did you mean 'train'"),
        (["--config-dir", "absent"], "no such folder"),
        (["--resolve"], "goes with --cfg"),
        (["--cfg", "--package", "modle"], "Did you mean 'model'"),
        (["+hydra.callbacks.a._target_=absent.A"], "absent.A"),
        (["+model.nodes.rnn._target_=own_code.Notes"], "no option '_target_'"),
        (["-m", "hydra.sweeper._target_=own_code.Notes", "~hydra.sweeper.max_batch_size"], "hydra.sweeper"),
    ],
)
def test_errors(run, words, message):
    outcome = run(*words)
    assert outcome.status == 2 and message in outcome.output and "Traceback" not in outcome.output


def test_callbacks_the_environment_and_the_working_directory(run, run_cli, tmp_path):
    words = ["hydra.job.chdir=true", "+hydra.job.env_set.COLOUR=red", "name=${oc.env:COLOUR}", "data.train=tiny.txt"]
    outcome = run(*NOTES, *words, "hydra.run.dir=out/red")
    assert outcome.status == 0, outcome.output
    assert notes(tmp_path / "notes") == [
        ["run", 8],
        ["job", str(tmp_path / "out/red"), "red"],
        ["job_end", "COMPLETED"],
    ]
    assert yaml.safe_load((outcome.folder / ".hydra/config.yaml").read_text())["name"] == "red"
    assert run_cli("task=sample", "checkpoint=last", "length=2").status == 0


def test_a_plug_in_registers_a_resolver_and_nothing_is_left_behind(run, tmp_path):
    write(
        tmp_path / "twice.py",
        "from omegaconf import OmegaConf\nOmegaConf.register_new_resolver('twice', lambda n: 2 * n)",
    )
    before = list(sys.path), list(logging.getLogger().handlers)
    for steps in 1, 2:
        job, result = run_job([*TINY, "plugins=[twice.py]", f"trainer.max_steps=${{twice:{steps}}}"], TASKS)
        assert result.steps == 2 * steps and (job.folder / "result.json").is_file()
    with pytest.raises(InputError, match=r"override model.nodes.rnn.sise=1: "):
        run_job([*TINY, "model.nodes.rnn.sise=1"], TASKS)
    assert not (OmegaConf.has_resolver("twice") or GlobalHydra().is_initialized() or HydraConfig.initialized())
    assert (sys.path, logging.getLogger().handlers) == before


def test_a_sweeper_and_a_launcher_of_ones_own(run, tmp_path):
    write(tmp_path / "configs/hydra/sweeper/halving.yaml", "_target_: own_code.Halving\nrounds: 2")
    write(tmp_path / "configs/hydra/launcher/backwards.yaml", "_target_: own_code.Backwards")
    sweep = run("-m", "hydra/sweeper=halving", "hydra/launcher=backwards", "trainer=quick", *NOTES)
    assert sweep.status == 0, sweep.output
    assert notes(tmp_path / "scores") == [[job["objective"]] for job in job_results(sweep.folder).values()]
    assert {row["config"] for row in sweep.result["ranking"]} == {"optimizer.lr=0.1", "optimizer.lr=0.05"}
    assert notes(tmp_path / "launched") == [[1], [1]]
    assert [note[0] for note in notes(tmp_path / "notes")] == ["multirun", *["job", "job_end"] * 2, "multirun_end"]


def test_glob_and_override_dirname(run):
    words = ["trainer=glob(*)", "seed=1", "width=3", "hydra.job.config.override_dirname.exclude_keys=[seed]"]
    sweep = run("-m", *words, "hydra.sweep.subdir=${hydra.job.override_dirname}")
    steps = {name: job["steps"] for name, job in job_results(sweep.folder).items()}
    assert steps == {"trainer=default,width=3": 4, "trainer=quick,width=3": 2}


def test_a_search_path_brings_groups(shown, tmp_path):
    write(tmp_path / "shared/limits/short.yaml", "# @package trainer\nepochs: 3")
    assert shown(f"hydra.searchpath=[file://{tmp_path}/shared]", "limits=short")["trainer"]["epochs"] == 3
