"""How a forecast reads its tables and continues them."""

from runner.data.reading import read_table
from runner.fields.table import Table

__all__ = ["Table", "read_table"]
