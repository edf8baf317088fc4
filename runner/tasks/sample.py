"""Continue a prompt.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
prompt=TEXT         or prompt_file=FILE
length=N            also temperature= and top_k=
output=FILE         by default, the terminal
"""

import time
from dataclasses import dataclass
from pathlib import Path

from ops.base.errors import InputError
from ops.runtime.cache import compile_seconds
from runner.base.console import note, say, show_compiling
from runner.base.text import read_text
from runner.config.task import Task
from runner.jobs.job import Job
from runner.jobs.models import required_checkpoint, trained_model
from runner.store.results import Result


@dataclass(frozen=True)
class Options:
    prompt_file: str | None = None
    length: int = 500
    temperature: float = 0.8
    top_k: int | None = None

    def __post_init__(self) -> None:
        for name, minimum in {"length": 1, "temperature": 0, "top_k": 1}.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise InputError(f"{name} must be at least {minimum}, not {value}.", name)


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    options: Options = config.options
    if config.prompt is not None and options.prompt_file is not None:
        raise InputError("give prompt= or prompt_file=, not both.", "prompt_file")
    prompt = read_text(Path(options.prompt_file).expanduser()) if options.prompt_file else config.prompt or ""
    output = Path(config.output).expanduser() if config.output else None
    if output and output.suffix == ".safetensors":
        raise InputError(f"a sample is text, and {output} names a checkpoint. Name another output file.", "output")
    if output and options.prompt_file and output.resolve() == Path(options.prompt_file).expanduser().resolve():
        raise InputError(f"{output} is the prompt file, and would be lost. Name another output file.", "output")
    show_compiling()
    sampler = trained_model(config, checkpoint).sampler()
    start = time.perf_counter() - compile_seconds()
    text = sampler.continue_text(prompt, options.length, options.temperature, options.top_k, config.seed)
    result.items_per_s = options.length / (time.perf_counter() - compile_seconds() - start)
    if not output:
        say(text)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"can't write {output}: {error.strerror}.", "output") from error
    note(f"Wrote {output}.")


TASK = Task(run, reads=("model", "checkpoint", "prompt", "output"), options=Options)
