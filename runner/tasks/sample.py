"""Continue a prompt, or draw an output for an input.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
prompt=TEXT         or prompt_file=FILE, or input=FILE with a prompt on each line
samples=N           for each prompt
length=N            the most tokens; also temperature=, top_k= and top_p=
temperature=0       search instead, with beam=, n_best= and length_penalty=
output=FILE         by default, the terminal; .jsonl keeps prompts and scores beside the texts
"""

import time
from dataclasses import dataclass
from pathlib import Path

from ops.base.errors import InputError
from ops.runtime.cache import compile_seconds
from runner.base.console import note, say, show_compiling
from runner.base.text import read_text
from runner.config.schema import Config
from runner.config.task import Task
from runner.formats.plain import TextLines
from runner.formats.records import arrays_batch
from runner.formats.writing import write
from runner.inference.model import Model
from runner.inference.search.config import SEARCH_KEYS, SearchConfig
from runner.inference.search.draws import SamplingConfig
from runner.jobs.job import Job
from runner.jobs.models import required_model
from runner.store.results import Result

Found = list[list[tuple[str, float | None]]]  # for each prompt, its texts and their scores


@dataclass(frozen=True)
class Options:
    prompt_file: str | None = None  # a file that holds the prompt
    length: int = 500  # the most tokens to add
    temperature: float = 0.8  # 0 takes the likeliest token, or searches with `beam`
    top_k: int | None = None  # draw from only so many of the likeliest tokens
    top_p: float | None = None  # then draw from the fewest tokens whose probabilities reach this
    samples: int = 1  # how many to draw for each prompt

    def __post_init__(self) -> None:
        for name, minimum in {"length": 1, "temperature": 0, "top_k": 1, "samples": 1}.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise InputError(f"{name} must be at least {minimum}, not {value}.", name)
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p}.", "top_p")
        if self.samples > 1 and not self.temperature:
            raise InputError("at temperature=0 all samples are the same. Use beam= and n_best=.", "samples")


def run(job: Job, result: Result) -> None:
    config = job.config
    options: Options = config.options
    prompts = [prompt for prompt in _prompts(config) for _ in range(options.samples)]
    output = _output(config)
    show_compiling()
    model = required_model(job)
    if config.beam > 1 and options.temperature:
        note(f"Drawing at temperature={options.temperature}. To search with beam={config.beam}, set temperature=0.")
    start = time.perf_counter() - compile_seconds()
    found, tokens = generate(model, prompts, options, config, config.seed)
    result.items_per_s = tokens / (time.perf_counter() - compile_seconds() - start)
    rows = [(prompt, *each) for prompt, own in zip(prompts, found, strict=True) for each in own]
    text = "\n".join(text if config.n_best == 1 or score is None else f"{text}\t{score:.4f}" for _, text, score in rows)
    if not output:
        say(text)
        return
    if output.suffix.lower() == ".jsonl":
        columns = dict(zip(("prompt", "text", "score"), map(list, zip(*rows, strict=True)), strict=True))
        write(output, [arrays_batch(columns, "sample")])
    else:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(text + "\n" * (len(rows) > 1), encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"can't write {output}: {error.strerror}.", "output") from error
    note(f"Wrote {output}.")


def generate(model: Model, prompts: list[str], options: Options, config: SearchConfig, seed: int) -> tuple[Found, int]:
    """Return each prompt's texts, and the number of tokens that were written."""
    sampling = SamplingConfig(options.temperature, options.top_k, options.top_p, seed)
    searches = config.beam > 1 and not options.temperature
    length = min(options.length, config.max_length or options.length)
    predictor = None if model.can_sample else model.predictor()
    if predictor is None or not predictor.generators:
        sampler = model.sampler()
        if searches:
            return [[*own] for own in sampler.likeliest(prompts, length, config)], sampler.written
        return [[(text, None)] for text in sampler.draw(prompts, length, sampling)], sampler.written
    if not all(map(str.strip, prompts)):
        raise InputError("this model writes an output for an input. Give one as prompt=, or many as input=FILE.")
    generator = next(iter(predictor.generators.values()))
    examples = predictor.read(prompts).examples
    generator.most_tokens = length
    if searches:
        return [[(each.text, each.score) for each in own] for own in generator.generate(examples)], generator.written
    return [[(text, None)] for text in generator.sample(examples, sampling)], generator.written


def _prompts(config: Config) -> list[str]:
    file = config.options.prompt_file
    if sum(each is not None for each in (config.prompt, file, config.input)) > 1:
        raise InputError("give prompt=, prompt_file= or input=, not both.", "prompt_file" if file else "input")
    if config.input is None:
        return [read_text(Path(file).expanduser()) if file else config.prompt or ""]
    if not (prompts := [line for _, line in TextLines.numbered(read_text(Path(config.input).expanduser()))]):
        raise InputError(f"{config.input} holds no prompt. Put one on each line.", "input")
    return prompts


def _output(config: Config) -> Path | None:
    output = Path(config.output).expanduser() if config.output else None
    if output and output.suffix == ".safetensors":
        raise InputError(f"a sample is text, and {output} names a checkpoint. Name another output file.", "output")
    return output


TASK = Task(run, reads=("model", "precision", "checkpoint", "prompt", "input", "output", *SEARCH_KEYS), options=Options)
