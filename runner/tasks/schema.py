"""Write a JSON Schema, with which editors complete and check experiment files.

output=FILE         by default, treadle.schema.json
plugins=[FILE.py]   also describe your own ops
"""

import json
from pathlib import Path

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.console import say
from runner.config.json_schema import FILE, json_schema
from runner.config.task import Task
from runner.jobs.job import Job
from runner.store.results import Result


def run(job: Job, result: Result) -> None:
    path = Path(job.config.output or FILE).expanduser()
    if path.suffix != ".json":
        raise InputError(f"a JSON Schema's file ends in .json, unlike {path}.", "output")
    with replacing(path) as partial:
        partial.write_text(json.dumps(json_schema(job.tasks), indent=1) + "\n")
    say(f"Wrote {path}. Name it in an experiment's first lines, by its path from there:")
    say(f"  # yaml-language-server: $schema=../{path.name}")


TASK = Task(run, reads=("output",))
