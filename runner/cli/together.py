"""A command that `mpiexec` or `srun` started on several processes. Rank 0 speaks for all."""

import os
import signal
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout

from ops.base.errors import InputError
from runner.base.process.interrupts import Stopped, handling
from runner.base.process.mpi import Dismissed, MpiRanks
from runner.base.secrets import scrub
from runner.jobs.errors import FAILURE, describe, is_bug


def run_together(ranks: MpiRanks, run: Callable[[], int], reporting: Callable[[Callable[[], int]], int]) -> int:
    """Run a command on every rank, and return one exit status for all.

    `reporting` turns the errors of `run` into a message and an exit status.
    """
    status = FAILURE
    try:
        status = reporting(run) if ranks.leads else _silently(ranks, run)
    finally:
        with handling(lambda *_: None, signal.SIGINT, signal.SIGTERM):
            status = ranks.end(status)
    return status


def _silently(ranks: MpiRanks, run: Callable[[], int]) -> int:
    try:
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            return run()
    except (Stopped, Dismissed):  # rank 0 knows
        pass
    except KeyboardInterrupt:
        ranks.tell_failure("it was interrupted.", bad_input=False)
    except SystemExit:
        ranks.tell_failure("a plug-in made it exit.", bad_input=False)
    except Exception as error:
        trace = f"\n{scrub(traceback.format_exc()).rstrip()}" if is_bug(error) else ""
        ranks.tell_failure(describe(error) + trace, isinstance(error, InputError))
    return FAILURE
