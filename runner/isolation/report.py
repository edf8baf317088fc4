"""Reports as a table, on the terminal and in MLflow."""

from collections.abc import Sequence

from runner.isolation.checks import CHECKS, Finding, Report

COLUMNS = ("node", "op", *CHECKS)


def table_rows(reports: Sequence[Report]) -> list[list[str]]:
    return [[report.path, report.op, *(_cell(report.findings.get(name)) for name in CHECKS)] for report in reports]


def _cell(finding: Finding | None) -> str:
    if finding is None:
        return "-"
    if finding.error is None:
        return "ok" if finding.passed else "FAIL"
    return ("" if finding.passed else "FAIL ") + (f"{finding.error:.0e}" if finding.error else "0")
