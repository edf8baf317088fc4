"""The files that a sweep's job reads, so that a resumed sweep reuses the job only while they are unchanged."""

import functools
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.base.paths import SHIPPED, find_config, project, shown
from runner.base.yaml_files import load_yaml
from runner.config.arguments import Argument
from runner.config.raw import RawConfig, leaves
from runner.config.schema import Config
from runner.config.stored import named_definitions
from runner.jobs.outputs import data_files
from runner.jobs.stages import SECTIONS
from runner.store import results
from runner.store.checkpoint import MODEL, is_run, read_config

INPUTS = "inputs.json"
DATA_KEYS = ("data.train", "data.valid", "data.test", "input")
WEIGHT_KEYS = ("checkpoint", "pretrained")
Digests = dict[str, str]  # by a name for the input that doesn't depend on where the project lies


def input_digests(config: Config, checkpoint_folder: Path | None) -> Digests:
    """Hash the data, the weights that the job starts from, its plug-ins, and the definitions that its model names."""
    values = config.to_mapping()
    files = {}
    for key, value in leaves({key: values[key] for key in ("data", "model", "stages", "input") if key in values}):
        if isinstance(value, str) and key in DATA_KEYS:
            files[key] = data_files(value, config.data)
        elif isinstance(value, str):
            files[key] = _files_at(value, is_weights=key.rpartition(".")[2] in WEIGHT_KEYS)
    files |= {Path(plugin).name: _files_at(plugin) for plugin in config.plugins}
    if checkpoint_folder:
        files["the checkpoint"] = _files_at(str(checkpoint_folder), is_weights=True)
    digests = {name: _digest([_file_digest(path) for path in paths]) for name, paths in files.items() if paths}
    definitions = named_definitions(config.model) | _stage_definitions(config)  # their content, without comments
    return digests | {f"conf/{group}/{name}": _digest(content) for (group, name), content in definitions.items()}


def _stage_definitions(config: Config) -> dict[tuple[str, str], Any]:
    """Return the content of the files under conf/ that stages name, by group and name."""
    found = {}
    for stage in filter(None, (config.stages or {}).values()):
        for key, name in leaves(stage):
            group = key.removesuffix(".name")
            if group in SECTIONS and isinstance(name, str) and (path := find_config(group, name)):
                found[group, name] = load_yaml(path)
    return found


def changed_inputs(folder: Path, digests: Digests) -> list[str]:
    """Name the inputs that differ from those that the job in `folder` read."""
    before = (results.read_json(folder / INPUTS) or {}).get("digests", {})
    return [name for name, digest in digests.items() if before.get(name, digest) != digest]


def record_inputs(folder: Path, digests: Digests) -> None:
    if not (folder / INPUTS).exists():
        results.write_json(folder / INPUTS, {"digests": digests})


def is_earlier_job(folder: Path, raw: RawConfig, differences: list[Argument]) -> bool:
    """Return whether `folder` holds a job of version 0.1 that had every setting which the user gives this one."""
    if (folder / INPUTS).exists() or not is_run(folder):
        return False
    overrides = {word.lstrip("+") for word in results.read_overrides(folder)}
    if overrides and not overrides.issuperset(argument.word.lstrip("+") for argument in differences):
        return False
    stored = dict(leaves(read_config(folder)))
    swept = {argument.key for argument in differences}
    for key, value in leaves(raw.values):
        is_shipped = (raw.origin(key) or "").startswith(tuple(shown(SHIPPED / top) for top in ("conf", "experiments")))
        # A stored model has sizes and paths in place of the names that were written, and data may have moved.
        is_resolved = isinstance(value, str) and key.startswith(("model.", *DATA_KEYS))
        is_compared = key in swept or not (is_shipped or is_resolved or key.startswith(("threads", "tracking")))
        if is_compared and stored.get(key, value) != value:
            return False
    return True


def _files_at(text: str, is_weights: bool = False) -> list[Path]:
    with suppress(OSError, ValueError, RuntimeError):  # most texts are not paths at all
        path = project().folder / Path(text).expanduser()
        if path.is_file():
            return [path]
        if is_weights and path.is_dir():
            return [path / MODEL] if (path / MODEL).is_file() else sorted(filter(Path.is_file, path.iterdir()))
    return []


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()[:16]


def _file_digest(path: Path) -> str | None:
    try:
        state = path.stat()
        return _hash_file(path, (state.st_size, state.st_ino, state.st_mtime_ns, state.st_ctime_ns))
    except OSError:
        return None  # the job will say what is wrong with the file


@functools.lru_cache(maxsize=100_000)
def _hash_file(path: Path, state: tuple[int, ...]) -> str:
    """`state` is part of the cache's key, so that all the jobs of a sweep read an unchanged file once."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
