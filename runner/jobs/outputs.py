"""Lists the files that a job reads, and refuses an `output=` that would replace one."""

from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path

from ops.base.errors import InputError
from runner.base.paths import project, shown
from runner.config.raw import leaves
from runner.data.config import DataConfig
from runner.fields.reading import named_columns
from runner.formats import open_reader
from runner.formats.many import matches
from runner.formats.report import ReadingNotes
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
            role = "the input" if key == "input" else f"a file of {key}"
            yield from ((role, path) for path in data_files(name, job.config.data))


def data_files(pattern: str, config: DataConfig) -> list[Path]:
    """List the files that a name or a pattern matches, and those that their readers open with them."""
    with chdir(project().folder):
        paths = matches(Path(pattern).expanduser())
        with suppress(InputError):  # the reader may be a plug-in's, which only the job loads
            columns = named_columns(config.resolved_fields(), config)
            readers = [open_reader(path, config, columns, ReadingNotes(str(path))) for path in paths]
            paths = [file for path, reader in zip(paths, readers, strict=True) for file in reader.files(path)]
        return [path.absolute() for path in paths if path.is_file()]  # a pipe can be read only once
