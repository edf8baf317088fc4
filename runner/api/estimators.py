"""`treadle.Classifier` and `treadle.Regressor`: an experiment as a scikit-learn estimator."""

import io
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pandas import DataFrame
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.api.loading import load
from runner.api.training import train, words_of
from runner.config.command import open_command
from runner.config.compose import compose
from runner.fields.schema import FIELD_TYPES
from runner.formats.columns import fold
from runner.formats.table import Batch, cells_of
from runner.store.checkpoint import MODEL
from runner.store.last import never_last
from runner.tasks import TASKS

TARGET = "treadle_target"  # the column that `y` becomes
# Of the lines that a run prints, those that say that something may be wrong.
_WARNING = re.compile(r"Warning: |: skipped [\d,]+ row|: in [\d,]+ row|left out, as it names a row|too few examples")


class _Estimator(BaseEstimator):
    _target_type: ClassVar[str]

    def __init__(
        self, experiment: str = "tabular", overrides: Mapping[str, Any] | None = None, verbose: bool = False
    ) -> None:
        self.experiment, self.overrides, self.verbose = experiment, overrides, verbose

    def set_params(self, **params: Any) -> Self:
        """A name with a dot is a config key, so that a search can vary one alone."""
        keys = {name: params.pop(name) for name in list(params) if "." in name}
        super().set_params(**params)
        self.overrides = {**(self.overrides or {}), **keys} if keys else self.overrides
        return self

    def _fit(self, X: Any, targets: Array) -> None:
        frame = _frame(X)
        check_consistent_length(frame, targets)
        if len(frame) < 2:
            raise InputError(f"X has {len(frame)} sample(s), too few to train on.")
        with tempfile.TemporaryDirectory() as folder, never_last(), self._reporting():
            overrides = {
                "tracking.enabled": False,
                "hydra.run.dir": folder,
                **(self.overrides or {}),
                "data.label": TARGET,
            }
            words = words_of(self.experiment, overrides)
            words += words_of(None, self._column_types(words, frame))
            run = train(None, words, train=frame.assign(**{TARGET: targets}))
        self.model_ = run.model
        self.metrics_ = run.metrics
        self.n_features_in_ = frame.shape[1]
        self._columns = list(frame.columns)
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(self._columns, object)

    def _column_types(self, words: list[str], frame: DataFrame) -> dict[str, Any]:
        """Return the setting that keeps a column of numbers as numbers, though it may look like an identifier."""
        with open_command(words, TASKS) as command:
            raw = compose(command).raw
        kinds = {name: FIELD_TYPES.get(each.get("type")) for name, each in (raw.get("data.fields") or {}).items()}
        surveying = [name for name, kind in kinds.items() if kind and kind.surveys]
        types = {TARGET: self._target_type} if "label" in surveying else {}
        if set(surveying) - {"label"}:
            numeric = (
                name for name, kind in frame.dtypes.items() if is_numeric_dtype(kind) and not is_bool_dtype(kind)
            )
            types |= dict.fromkeys(map(str, numeric), "number")
        asked = raw.get("data.types") or {}
        taken = set(map(fold, map(str, asked)))
        return (
            {"data.types": asked | {name: kind for name, kind in types.items() if fold(name) not in taken}}
            if types
            else {}
        )

    def _predict(self, X: Any) -> Batch:
        check_is_fitted(self)
        frame = _frame(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
                raise InputError(f"X has {frame.shape[1]} features, but {expected}.")
            frame = frame.set_axis(self._columns, axis=1)
        predictor = self.model_.usual_predictor
        results, table = predictor.results(frame)
        for line in table.context.report.summary():
            warnings.warn(line, UserWarning, stacklevel=3)
        return results.batch

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Hide what a run prints, unless the estimator is verbose, and give its warnings to Python's."""
        if self.verbose:
            yield
            return
        printed = io.StringIO()
        with redirect_stdout(io.StringIO()), redirect_stderr(printed):
            yield
        for line in filter(_WARNING.search, printed.getvalue().splitlines()):
            warnings.warn(" ".join(line.removeprefix("Warning: ").split()), UserWarning, stacklevel=5)

    def __getstate__(self) -> dict[str, Any]:
        """The model travels as the bytes of its checkpoint."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                self.model_.save(folder)
                state["model_"] = Path(folder, MODEL).read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, MODEL).write_bytes(state["model_"])
                self.model_ = load(folder, (self.overrides or {}).get("plugins", ()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """Trains an experiment whose field `label` is a class."""

    _target_type = "class"

    def fit(self, X: Any, y: Any) -> Self:
        y = _target(y, None)
        check_classification_targets(y)
        self.classes_, ids = np.unique(y, return_inverse=True)
        self._fit(X, ids)  # as ids, since a label such as "NA" would be read as a gap
        self._shares = np.bincount(ids) / len(ids)
        return self

    def predict_proba(self, X: Any) -> Array:
        """A row with no prediction, such as an empty text, gets the classes' shares in training."""
        found = self._predict(X).columns["label_probabilities"]
        probabilities = np.zeros((len(found), len(self.classes_)))
        if isinstance(found, np.ndarray):
            probabilities[:, list(map(int, self.model_.vocabulary("label")))] = found
        for row, likeliest in enumerate(found) if isinstance(found, list) else ():  # of very many classes
            probabilities[row, list(map(int, likeliest or ()))] = list((likeliest or {}).values())
        probabilities[~(probabilities.sum(1) > 0)] = self._shares
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """Return the model's own choices, which follow its tuned threshold, or with none the commonest class."""
        chosen = cells_of(self._predict(X).columns["label"])
        return self.classes_[[int(self._shares.argmax() if label is None else label) for label in chosen]]


class Regressor(RegressorMixin, _Estimator):
    """Trains an experiment whose field `label` is a number."""

    _target_type = "number"

    def fit(self, X: Any, y: Any) -> Self:
        y = _target(y, np.float64)
        self._fit(X, y)
        self._mean = y.mean()
        return self

    def predict(self, X: Any) -> Array:
        """A row with no prediction, such as an empty text, gets the training mean."""
        return np.nan_to_num(self._predict(X).columns["label"], nan=self._mean)


def _target(y: Any, dtype: Any) -> Array:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")


def _has_names(X: Any) -> bool:
    return isinstance(X, DataFrame) and all(isinstance(name, str) for name in X.columns)


def _frame(X: Any) -> DataFrame:
    """A sequence of texts is the column `text`, and columns with no names are `x0`, `x1`, ..."""
    if not isinstance(X, DataFrame):
        X = X.toarray() if issparse(X) else X if isinstance(X, list) else np.asarray(X)
        if np.ndim(X) == 1 and len(X) and all(isinstance(cell, str) for cell in X):
            return DataFrame({"text": X})
        # This refuses what is no table, an empty one and complex numbers, in scikit-learn's own words.
        check_array(X, dtype=None, ensure_all_finite=False)
        X = DataFrame(X).infer_objects()
    if not _has_names(X):
        X = X.set_axis([f"x{at}" for at in range(X.shape[1])], axis=1)
    return X.reset_index(drop=True)
