"""`treadle.Classifier` and `treadle.Regressor`: an experiment as a scikit-learn estimator."""

import io
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pandas import DataFrame
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.api.loading import load
from runner.api.training import train, words_of
from runner.config.command import open_command
from runner.config.compose import compose
from runner.data.predicted import Prediction
from runner.fields.base import Field
from runner.formats.frames import frame_rows
from runner.store.checkpoint import MODEL
from runner.tasks import TASKS

TARGET = "treadle_target"  # the column that `y` becomes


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

    def _fit(self, X: Any, targets: Any) -> None:
        frame = _frame(X)
        check_consistent_length(frame, targets)
        overrides = {"tracking.enabled": False, **(self.overrides or {}), "data.label": TARGET}
        with open_command(words_of(self.experiment, overrides), TASKS) as command:
            if compose(command).draft.get("data.fields.label.type") == "target":
                overrides[f"data.types.{TARGET}"] = self._target_type
        with ExitStack() as stack:
            for redirect in () if self.verbose else (redirect_stdout, redirect_stderr):
                stack.enter_context(redirect(io.StringIO()))
            run = train(self.experiment, overrides, train=frame.assign(**{TARGET: targets}))
        self.model_, self.metrics_, self.n_features_in_ = run.model, run.metrics, frame.shape[1]
        self._columns = list(frame.columns)
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(self._columns, object)

    def _predict(self, X: Any) -> tuple[Field, Prediction, Array, int]:
        """Also the rows that have a prediction, which an empty text hasn't, and the number of all."""
        check_is_fitted(self)
        frame, predictor = _frame(X), self.model_.usual_predictor
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
                raise InputError(f"X has {frame.shape[1]} features, but {expected}.")
            frame = frame.set_axis(self._columns, axis=1)
        unlabelled = predictor.read(frame_rows(frame))
        found = next(each for each in predictor.predict(unlabelled.examples).values() if each.field == "label")
        return predictor.schema.fields["label"], found, np.asarray(unlabelled.raw.positions), len(frame)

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
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, ids = np.unique(y, return_inverse=True)
        self._fit(X, ids)  # as ids, since a label such as "NA" would be read as a gap
        self._shares = np.bincount(ids) / len(ids)
        return self

    def predict_proba(self, X: Any) -> Array:
        field, found, rows, count = self._predict(X)
        assert field.vocabulary is not None and found.probabilities is not None
        chances = np.tile(self._shares, (count, 1))
        chances[rows] = 0
        chances[np.ix_(rows, np.array(field.vocabulary.entries).astype(int))] = found.probabilities
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class Regressor(RegressorMixin, _Estimator):
    """Trains an experiment whose field `label` is a number."""

    _target_type = "number"

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, dtype=np.float64, warn=True)
        if not np.isfinite(y).all():
            raise InputError("y holds NaN or infinity.")
        self._fit(X, y)
        self._mean = y.mean()
        return self

    def predict(self, X: Any) -> Array:
        field, found, rows, count = self._predict(X)
        values = np.full(count, self._mean)
        values[rows] = field.restore(found.values)[:, 0]
        return values


def _has_names(X: Any) -> bool:
    return isinstance(X, DataFrame) and all(isinstance(name, str) for name in X.columns)


def _frame(X: Any) -> DataFrame:
    """A sequence of texts is the column `text`, and columns with no names are `x0`, `x1`, ..."""
    if _has_names(X):
        return X.reset_index(drop=True)
    frame = DataFrame(X.toarray() if issparse(X) else X).reset_index(drop=True)
    if frame.shape[1] == 1 and np.ndim(X) == 1:
        if not all(isinstance(cell, str) for cell in frame.iloc[:, 0]):
            raise InputError("X must be a table, or texts. Reshape your data with X.reshape(-1, 1) for one feature.")
        return frame.set_axis(["text"], axis=1)
    return frame.set_axis([f"x{at}" for at in range(frame.shape[1])], axis=1)
