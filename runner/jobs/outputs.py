"""Refuses an `output=` that would replace a file which the command, or its checkpoint's run, depends on."""

import glob
from collections.abc import Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.base.paths import shown
from runner.config.raw import leaves
from runner.formats.many import matches
from runner.jobs.job import Job
from runner.store.checkpoint import RUN, list_checkpoints, read_config
from runner.store.results import RESULT

_PATH_OPTIONS = ("train", "valid", "test", "input", "prompt_file", "isolation_file", "vectors")


def check_output(job: Job) -> None:
    output = Path(job.config.output or "").expanduser()
    if not output.is_file():
        return
    for role, path in _needed_files(job):
        if path.is_file() and output.samefile(path):
            raise InputError(f"{shown(output)} is {role}, and would be lost. Name another output file.", "output")


def _needed_files(job: Job) -> Iterator[tuple[str, Path]]:
    configs = [job.config.to_mapping()]
    if source := job.checkpoint_folder:
        configs.append(read_config(source))
        records = [source / name for name in (RUN, RESULT)]
        yield from (("a file of the run", path) for path in (*list_checkpoints(source), *records))
    yield from (("a plug-in", Path(plugin).expanduser()) for plugin in job.config.plugins)
    for config in configs:
        for key, name in leaves(config):
            if key.rpartition(".")[2] not in _PATH_OPTIONS or not isinstance(name, str):
                continue
            for path in matches(Path(name).expanduser()):
                yield "the input" if key == "input" else f"the file of {key}", path
                if key.startswith("data.") and config["data"].get("format") == "parallel":
                    yield from ((f"a side of {key}", side) for side in path.parent.glob(f"{glob.escape(path.stem)}.*"))
