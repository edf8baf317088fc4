"""Models exported in format 1 may import this name. Nothing in Treadle does."""

from ops.base.errors import InputError

__all__ = ["InputError"]
