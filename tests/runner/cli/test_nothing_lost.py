"""No command replaces a file that someone needs, or stores a run that can't be used."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.tiny import files_holding


@pytest.mark.parametrize(
    "name", ["table.csv", "held.csv", "link.csv", "first/result.json", "first/weights.safetensors"]
)
def test_an_output_never_replaces_a_file_of_the_run(run, name):
    for copy in ("held.csv", "new.csv"):
        shutil.copy("table.csv", copy)
    Path("link.csv").symlink_to("table.csv")
    run("+experiment=table", "data.test=held.csv", "trainer.max_steps=1", "hydra.run.dir=first")
    before = Path(name).read_bytes()
    for more in ([], ["data.train=new.csv", "data.test=null"]):
        refusal = run("task=predict", "checkpoint=first", "input=new.csv", f"output={name}", *more, status=2)
        assert "would be lost" in refusal.output and Path(name).read_bytes() == before


def test_a_sample_never_replaces_the_training_text(run):
    run("+experiment=text", "data.train=t*xt.txt", "trainer.max_steps=1")
    assert "data.train" in run("task=sample", "checkpoint=last", "output=text.txt", status=2).output


def test_exporting_again_keeps_the_files_that_were_added(run):
    run("+experiment=table", "trainer.max_steps=1")
    export = ("task=export", "checkpoint=last", "output=model", "tracking.enabled=false")
    run(*export)
    added = [Path("model", name) for name in ("Dockerfile", "notes/why.md", "artifacts/card.md", "code/mine.py")]
    stale = Path("model/code/treadle_0123/runner/gone.py")
    for path in (*added, stale):
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(path.name)
    run(*export)
    assert [path.read_text() for path in added] == [path.name for path in added] and not stale.exists()


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]], ids=["run", "sweep"])
def test_a_name_that_holds_the_text_of_a_secret_variable_is_kept(run, project, monkeypatch, sweep):
    monkeypatch.setenv("PARTITION_KEY", "customer")
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    pd.read_csv("table.csv").rename(columns={"a": "customer_a", "sign": "customer"}).to_csv(
        "customers.csv", index=False
    )
    names = ["data.train=customers.csv", "data.fields.x.column=[${mine},b]", "data.fields.sign.column=customer"]
    secret = "tracking.experiment=${oc.env:LAB_TOKEN}"
    outcome = run("+experiment=table", "trainer.max_steps=1", "+mine=customer_a", *names, secret, *sweep)
    assert not files_holding("hunter2hunter2", project)
    if sweep:
        run("-m", f"resume={outcome.folder}")
    folder = outcome.folder / "0" if sweep else outcome.folder
    run("task=predict", f"checkpoint={folder}", "input=customers.csv")
    run("task=evaluate", f"checkpoint={folder}")


@pytest.mark.parametrize("column", ["Sepal.Length", "No.", "x=y", "a: b"])
def test_any_column_can_be_given_a_type(run, column):
    rows = pd.DataFrame({"x": [at / 7 for at in range(60)], column: [at % 20 for at in range(60)]})
    rows.to_csv("odd.csv", index=False)
    words = ["+experiment=tabular", "data.train=odd.csv", f"data.label={column}", "tracking.enabled=false"]
    outcome = run(*words, "trainer.max_steps=1", f"data.types.{column}=class")
    assert "valid/accuracy" in outcome.result["metrics"]
    assert "valid/accuracy" in run("task=evaluate", "checkpoint=last").result["metrics"]


def test_an_output_never_replaces_a_file_that_is_read_beside_the_training_file(run):
    for side in ("src", "tgt"):
        Path(f"train.{side}.txt").write_text("a b\nb c\n")
    words = ["+experiment=g2p_lstm", "data=parallel", "data.train=train.src.txt", "output=train.tgt.txt"]
    assert "would be lost" in run("task=graph", *words, status=2).output
