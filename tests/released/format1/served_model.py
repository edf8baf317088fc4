"""The script that MLflow copies into an exported model, and runs to load it. A script needs no pickle."""

from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from ops.errors import InputError
from runner.plugins import load_plugins
from runner.training.predicting import Predictor


class TreadleModel(PythonModel):
    def load_context(self, context: Any) -> None:
        load_plugins(context.artifacts[name] for name in sorted(context.artifacts) if name != "checkpoint")
        self.predictor = Predictor(context.artifacts["checkpoint"])

    # MLflow would take type hints here for a signature, in place of the stored one.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            # From Python, MLflow turns {"text": [a, b]} into one row that holds the list.
            return self.predictor.predict_texts(model_input["text"].explode().fillna("").astype(str).tolist())
        except InputError as error:
            raise MlflowException.invalid_parameter_value(error.message) from None


set_model(TreadleModel())
