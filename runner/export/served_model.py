"""The script that MLflow copies into an exported model, and runs to load it. A script needs no pickle."""

from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import treadle


class TreadleModel(PythonModel):
    def load_context(self, context: Any) -> None:
        plugins = [context.artifacts[name] for name in sorted(context.artifacts) if name != "checkpoint"]
        self.model = treadle.load(context.artifacts["checkpoint"], plugins)

    # MLflow would take type hints here for a signature, in place of the stored one.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            # From Python, MLflow turns {"text": [a, b]} into one row that holds the list.
            return self.model.predict_texts(model_input["text"].explode().fillna("").astype(str).tolist())
        except treadle.InputError as error:
            raise MlflowException.invalid_parameter_value(error.message) from None


set_model(TreadleModel())
