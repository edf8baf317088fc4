"""Which of a file's columns each field reads."""

from collections.abc import Collection

from ops.base.errors import InputError, suggest
from runner.fields.base import Specs
from runner.fields.config import ColumnOptions
from runner.fields.declared import is_derived, type_of
from runner.fields.intake import Intake
from runner.formats import columns


def named_columns(specs: Specs, config: ColumnOptions) -> list[str]:
    extras = [str(name) for spec in specs.values() for name in (spec.heads, spec.transitions) if name is not None]
    return [*(name for spec in specs.values() for name in spec.columns), *extras, *config.key_columns.values()]


def choose_columns(present: Collection[str], intake: Intake) -> dict[str, list[str]]:
    """For each field that reads columns, their names as this file spells them."""
    config = intake.config
    if not intake.fitted:
        for column in config.ignore:
            find_column(column, present, intake, "data.ignore")
        for column in config.types:
            find_column(column, present, intake, "data.types")
    # The time is an input too, as calendar features. A group or a series is only a name.
    taken = [name for name in named_columns(intake.declared, config) if name != config.time] + config.ignore
    chosen: dict[str, list[str]] = {}
    for name, spec in intake.specs.items():
        if is_derived(spec):
            continue
        stored = intake.fitted.get(name)
        by_training = type_of(spec).takes_types or any(map(columns.is_pattern, spec.columns))
        wanted = stored.columns if by_training and stored and stored.columns else spec.columns
        chosen[name] = []
        for column in wanted + ([] if spec.transitions is None else [str(spec.transitions)]):
            found = [match] if (match := _find(column, present, intake)) else []
            if not found and columns.is_pattern(column) and type_of(spec).takes_columns:
                found = columns.expand(column, present, taken)
            if not found and intake.predicting and len(wanted) == 1 and name in present and not chosen[name]:
                found = [name]
            if not found and (intake.predicting or not spec.optional):
                raise _no_column(column, name, present, intake)
            chosen[name] += found or [column]
        if spec.heads is not None:
            chosen[name].append(_find(str(spec.heads), present, intake) or str(spec.heads))
    return chosen


def find_column(column: str, present: Collection[str], intake: Intake, key: str | None = None) -> str:
    if (found := _find(column, present, intake)) is None:
        raise InputError(f"{intake.report.source} has no column {column!r}.{suggest(column, present)}", key)
    return found


def _find(column: str, present: Collection[str], intake: Intake) -> str | None:
    try:
        return columns.find(column, present)
    except InputError as error:
        raise InputError(f"{intake.report.source}: {error}") from None


def _no_column(column: str, name: str, present: Collection[str], intake: Intake) -> InputError:
    key = f"data.{name}" if name in ("text", "label") else f"data.fields.{name}.column"
    fix = (
        f"Set {key}= to one of them. A table with no header row needs data.header=false, and then its columns are "
        "1, 2, 3..."
    )
    if column not in intake.specs[name].columns:
        fix = "The model was trained with that column. Add it, with empty cells if its values are not known."
    return InputError(
        f"{intake.report.source}: there is no column {column!r} for the field {name!r}. It has "
        f"{columns.listing(present)}. {fix}"
    )
