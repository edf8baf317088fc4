"""task=sample: continues a prompt with a trained language model."""

import time
from pathlib import Path

from ops.base.errors import InputError
from ops.runtime.cache import compile_seconds
from runner.base.console import note, say, show_compiling
from runner.base.text import read_text
from runner.jobs.job import Job
from runner.jobs.models import required_checkpoint, trained_model
from runner.store.results import Result


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    prompt = read_text(Path(config.prompt_file).expanduser()) if config.prompt_file else config.prompt or ""
    output = Path(config.output).expanduser() if config.output else None
    if output and output.suffix == ".safetensors":
        raise InputError(f"a sample is text, and {output} names a checkpoint. Name another output file.", "output")
    if output and config.prompt_file and output.resolve() == Path(config.prompt_file).expanduser().resolve():
        raise InputError(f"{output} is the prompt file, and would be lost. Name another output file.", "output")
    show_compiling()
    sampler = trained_model(config, checkpoint).sampler()
    start = time.perf_counter() - compile_seconds()
    text = sampler.continue_text(prompt, config.length, config.temperature, config.top_k, config.seed)
    result.items_per_s = config.length / (time.perf_counter() - compile_seconds() - start)
    if not output:
        say(text)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"can't write {output}: {error.strerror}.", "output") from error
    note(f"Wrote {output}.")
