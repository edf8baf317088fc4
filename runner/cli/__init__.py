"""The command line."""

from runner.cli.entry import main

__all__ = ["main"]
