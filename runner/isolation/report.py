"""Reports as a table, on the terminal and in MLflow."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.isolation.checks import CHECKS, Finding, Report
from runner.training.console import printable

COLUMNS = ("node", "op", *CHECKS)


def table_rows(reports: Sequence[Report]) -> list[list[str]]:
    return [[report.path, report.op, *(_cell(report.findings.get(name)) for name in CHECKS)] for report in reports]


def _cell(finding: Finding | None) -> str:
    if finding is None:
        return "-"
    if finding.error is None:
        return "ok" if finding.passed else "FAIL"
    return ("" if finding.passed else "FAIL ") + (f"{finding.error:.0e}" if finding.error else "0")


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Two columns of names, then figures."""
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(columns):
        table.add_column(name, justify="left" if index < 2 else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell), "bold red" if cell.startswith("FAIL") else "") for cell in row))
    Console(width=1000).print(table)  # a narrow terminal wraps the lines, but never cuts a node's name short
