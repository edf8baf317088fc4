"""The `run` command: flags, help, and the exit status."""

import contextlib
import io
import os
import signal
import sys
from pathlib import Path

from runner.base.paths import SHIPPED
from runner.base.process.imports import paused_gc
from runner.base.process.interrupts import handling, interrupt


def main(words: list[str] | None = None) -> int:
    owns_process = words is None
    words = sys.argv[1:] if words is None else words
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal that lacks a character must not end a run
    is_project = Path("conf", "config.yaml").is_file() and Path.cwd() != SHIPPED
    if not (words or is_project) or {"-h", "--help", "help"} & set(words):
        from runner.cli.help import help_text, welcome

        with contextlib.suppress(BrokenPipeError):  # as in `run --help | head`
            sys.stdout.write(f"{help_text(words) if words else welcome()}\n")
            sys.stdout.flush()
        return 0
    if "--version" in words:
        from importlib.metadata import version

        print(f"treadle {version('treadle')}")
        return 0

    # The engine has its own threads. BLAS starts a pool as NumPy loads, and it would spin on the same cores.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    try:
        with handling(interrupt, signal.SIGTERM):
            with paused_gc() if owns_process else contextlib.nullcontext():
                from runner.cli.command import run_command

            return run_command(words)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
