"""The `data` section of a config: which files to read, and which fields to make of them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from ops.base.errors import InputError
from runner.fields.schema import Field, check_fields, resolve
from runner.fields.series.field import Series
from runner.fields.series.options import SeriesOptions

PAIR = ("first", "second")  # fields that take the two columns of `data.text`, where none is named text


@dataclass(frozen=True)
class ListOpsConfig:
    """The sizes of the generated ListOps splits, and the limits of one expression."""

    train: int = 50_000  # expressions to train on
    valid: int = 2_000  # expressions to validate on
    test: int = 2_000  # expressions to test on
    max_depth: int = 4  # the most operators inside each other
    max_arguments: int = 5  # the most arguments of one operator
    max_length: int = 60  # the most tokens in an expression

    def __post_init__(self) -> None:
        least = {"train": 1, "valid": 0, "test": 0, "max_depth": 1, "max_arguments": 2, "max_length": 4}
        for name, minimum in least.items():
            if not minimum <= getattr(self, name) <= 10_000_000:
                raise InputError(f"{name} must be from {minimum} to 10,000,000, not {getattr(self, name)}.", name)


@dataclass(frozen=True)
class DataConfig(SeriesOptions):
    shorthands: ClassVar[dict[str, str]] = {
        "text": "fields.text.column",
        "label": "fields.label.column",
        "prompt": "fields.chat.prompt",
        "answer": "fields.chat.answer",
    }

    name: str = "data"  # what the data is called in messages and in tracking
    fields: dict[str, Field] = field(default_factory=dict)  # by name, what the model reads and predicts
    text: str | int | list[str | int] | None = None  # the column of the field `text`, or two columns for a pair
    label: str | int | None = None  # the column of the field `label`
    prompt: str | None = None  # for data=chat: the column of what the user says
    answer: str | None = None  # for data=chat: the column of the answer to learn

    train: str | None = None  # the training file, or a pattern of files
    valid: str | None = None  # the validation file
    test: str | None = None  # the test file
    source: str | None = None  # the named set that supplies the splits while `train` is not given
    mirror: str | None = None  # a server to download named sets from
    listops: ListOpsConfig | None = None  # the sizes of the generated ListOps set

    valid_fraction: float | None = None  # the share of the training file to validate on; by default 0.1
    test_fraction: float | None = None  # the share of the training file to test on
    folds: int | None = None  # the number of folds, of which one is the validation split
    fold: int = 0  # which fold to validate on, from 0
    seed: int | None = 0  # draws the splits; null follows the run's seed

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_splits()
        self.check_series()
        check_fields(self.fields)
        self._shorthand_options()

    def resolved_fields(self) -> dict[str, Field]:
        options = self._shorthand_options()
        fields = {name: each.fitted(**options.get(name, {})) for name, each in self.fields.items()}
        return resolve(fields | Series.implied_by(self))

    def _shorthand_options(self) -> dict[str, dict[str, Any]]:
        """Return the options that the shorthands set, by field."""
        options: dict[str, dict[str, Any]] = {}
        for key, path in self.shorthands.items():
            _, name, option = path.split(".")
            value = getattr(self, key)
            if value is None:
                continue
            if key == "text" and name not in self.fields and self.fields.keys() >= set(PAIR):
                columns = value if isinstance(value, list) else [value]
                if len(columns) not in (1, 2):
                    raise InputError("give the two columns of a pair, as in data.text=[A,B].", key)
                options |= {side: {option: column} for side, column in zip(PAIR, columns, strict=False)}
            elif name not in self.fields or self.fields[name].is_derived or not hasattr(self.fields[name], option):
                problem = f"data.{key} sets a column of the field {name!r}, which data={self.name} doesn't read."
                home = "chat" if name == "chat" else "table"
                raise InputError(f"{problem} Use data={home}, or data.fields.FIELD.column=.", key)
            else:
                options.setdefault(name, {})[option] = value
        return options

    def unread(self) -> list[str]:
        """The options that the other settings leave with nothing to do."""
        kinds = self.resolved_fields().values()
        idle = {
            ("binarize", "collapse", "labelled"): not any(kind.is_structure for kind in kinds),
            ("types",): not any(kind.surveys for kind in kinds),
            ("ignore",): not any(kind.many_columns for kind in kinds),
            ("unit",): self.format != "text",
            ("mirror",): self.source is None or self.train is not None,
            ("listops",): not (self.source or "").startswith("listops") or self.train is not None,
            ("valid_fraction",): self.valid is not None or self.folds is not None,
            ("test_fraction",): self.test is not None,
        }
        return [option for options, is_idle in idle.items() if is_idle for option in options]

    def _check_splits(self) -> None:
        for name in ("valid_fraction", "test_fraction"):
            if not 0 <= (getattr(self, name) or 0) < 1:
                raise InputError(f"{name} must be at least 0 and below 1, not {getattr(self, name)}.", name)
        if (self.valid_fraction or 0) + (self.test_fraction or 0) >= 1:
            raise InputError("valid_fraction and test_fraction leave nothing to train on.", "valid_fraction")
        if self.seed is not None and self.seed < 0:
            raise InputError(f"seed must be at least 0, not {self.seed}.", "seed")
        if self.folds is None:
            if self.fold:
                raise InputError("fold needs the number of folds, such as data.folds=5.", "fold")
        elif self.folds < 2:
            raise InputError(f"folds must be at least 2, not {self.folds}.", "folds")
        elif not 0 <= self.fold < self.folds:
            raise InputError(f"fold must be from 0 to {self.folds - 1}, not {self.fold}.", "fold")
        elif self.valid is not None:
            raise InputError("with folds, one fold is the validation split. Leave out data.valid.", "folds")
        elif self.time is not None and self.series is None:
            raise InputError("folds would train on the future of data.time. Use data.valid_fraction.", "folds")
