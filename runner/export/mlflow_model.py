"""Writes a checkpoint as an MLflow model that needs no installed Treadle."""

import hashlib
import os
import re
import shutil
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ops.base.atomic import replacing_folder
from runner.base.paths import SHIPPED
from runner.export.serving import example_rows, signature
from runner.formats.layout import Record
from runner.inference.model import Model
from runner.store.checkpoint import MODEL, Checkpoint, write_model
from runner.tracking import store

FORMAT = 2
SCRIPT = "served_model.py"
REQUEST = "serving_input_example.json"  # MLflow writes it
# What an export may hold beside the files that every one has: its copy of Treadle, its plug-ins, and their bytecode.
_WRITTEN = re.compile(r"code/(treadle\w*|ops|runner)/.*|artifacts/\d+_[^/]*\.py|(.*/)?__pycache__/.*")
ENVIRONMENT = {
    # Else MLflow copies the working directory's pyproject.toml, and lists the names of API keys that it saw.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
}
ROOT = Path(__file__).parents[2]
PUBLIC = "treadle"
PRIVATE = ("ops", "runner")


def export_model(
    checkpoint: Checkpoint, plugins: Sequence[Path], target: Path, precision: str = "float32"
) -> list[Record]:
    """Write the model, and return an example input. `target` is replaced only by a complete model."""
    predictor = Model.restore(checkpoint).usual_predictor
    example = example_rows(predictor)
    os.environ.update(ENVIRONMENT)
    store.import_mlflow()
    from mlflow.pyfunc import save_model
    from pandas import DataFrame

    # The warnings, which MLflow shows whatever the filters say, are on inferring a signature. We give it one.
    with replacing_folder(target) as partial, warnings.catch_warnings(record=True):
        scratch = partial.parent
        write_model(checkpoint, scratch / MODEL)
        artifacts = {"checkpoint": str(scratch / MODEL)}
        for number, plugin in enumerate(plugins):  # numbered, as two may have one name
            artifacts[f"plugin{number:03}"] = str(shutil.copyfile(plugin, scratch / f"{number}_{plugin.name}"))
        package = bundle(scratch)
        (scratch / SCRIPT).write_text(script_for_bundle(package, Path(__file__).with_name(SCRIPT)), encoding="utf-8")
        save_model(
            str(partial),
            python_model=str(scratch / SCRIPT),
            artifacts=artifacts,
            signature=signature(predictor, example),
            input_example=DataFrame(example),
            model_config={"precision": precision},
            metadata={"treadle_format": FORMAT},
            # Treadle is on no package index, so a requirement by that name could only fetch a stranger's code.
            code_paths=[str(package)],
            pip_requirements=_requirements(),
        )
        _keep_added_files(target, partial)
    return example


def _keep_added_files(earlier: Path, new: Path) -> None:
    """Copy into a new export whatever the user put in the earlier one that it replaces."""
    for folder, _, names in os.walk(earlier):
        here = Path(folder).relative_to(earlier)
        links = [path.name for path in Path(folder).iterdir() if path.is_symlink() and path.is_dir()]
        for name in (*names, *links):
            if not (new / here / name).exists() and not _WRITTEN.fullmatch((here / name).as_posix()):
                (new / here).mkdir(parents=True, exist_ok=True)
                shutil.copy2(earlier / here / name, new / here / name, follow_symlinks=False)


def _requirements() -> list[str]:
    """Treadle's own, at the versions that are installed."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("treadle") or [] if "extra ==" not in line]
    return [f"{name}=={metadata.version(name)}" for name in names]


def bundle(parent: Path) -> Path:
    """Copy Treadle's code into `parent` as one package, under a name that no application and no other version has.

    The private packages go inside the public one, and every mention of their modules is rewritten to match.
    """
    files = sorted(path for top in (PUBLIC, *PRIVATE) for path in (ROOT / top).rglob("*.py"))
    sources = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in files}
    name = f"{PUBLIC}_{hashlib.sha256(repr(sources).encode()).hexdigest()[:12]}"
    tops = "|".join(PRIVATE)
    inner = "|".join({Path(path.parts[1]).stem for path in sources})
    mention = re.compile(rf"(?<![\w.])(?:{tops})\.(?:{inner})\b|(?<=from )(?:{tops})(?=[ .])")
    for path, source in sources.items():
        source = mention.sub(rf"{name}.\g<0>", source)
        source = re.sub(rf"(?m)^import ({tops})\b(?!\.)", rf"from {name} import \1", source)
        copy = parent / name / (path.relative_to(PUBLIC) if path.parts[0] == PUBLIC else path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(source, encoding="utf-8")
    # A model that an earlier release stored names the shipped ops, and doesn't hold their definitions.
    shutil.copytree(SHIPPED / "conf" / "op", parent / name / "runner" / "conf" / "op", dirs_exist_ok=True)
    return parent / name


def script_for_bundle(package: Path, script: Path) -> str:
    """Return the text of a script, changed to import the bundled package in place of Treadle."""
    return script.read_text(encoding="utf-8").replace(f" import {PUBLIC} ", f" import {package.name} as {PUBLIC} ")
