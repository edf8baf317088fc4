"""Models exported in format 1 may import this name. Nothing in Treadle does."""

from runner.base.plugins import load_plugins

__all__ = ["load_plugins"]
