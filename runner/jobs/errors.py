"""Turns a job's error into a message and an exit status."""

import os
import traceback

from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.secrets import scrub
from runner.config.raw import RawConfig
from runner.jobs.reporting.tracked import cause_of

SUCCESS, FAILURE, BAD_INPUT = 0, 1, 2


def describe(error: Exception) -> str:
    return scrub(cause_of(RawConfig().explain(error) if isinstance(error, InputError) else error))


def is_bug(error: Exception) -> bool:
    return not isinstance(error, InputError | RunError | MemoryError | OSError)


def report(error: Exception) -> int:
    """Print an error, and return the exit status. Only a bug gets a traceback."""
    if isinstance(error, BrokenPipeError):  # as in `run ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return FAILURE
    if is_bug(error):
        note(scrub("".join(traceback.format_exception(error))))
    note(f"Error: {describe(error)}")
    return BAD_INPUT if isinstance(error, InputError) else FAILURE
