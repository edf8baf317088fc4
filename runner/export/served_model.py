"""The script that MLflow copies into an exported model, and runs to load it. A script needs no pickle."""

import sys
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


def _read_csv_as_text(model: Any) -> None:
    """Give this model the cells of a CSV request as they were sent, under the names in its signature.

    MLflow would have pandas read them first, which takes the class `None` for a gap, and has no setting for that.
    """
    import pandas
    from mlflow.pyfunc import scoring_server

    columns = model._request_columns()
    if not columns:
        return
    usual = scoring_server.parse_csv_input

    def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
        if set(map(str, schema.input_names() if schema else ())) - {"0", "text"} != columns - {"text"}:
            return usual(csv_input, schema)  # it is for another model
        try:
            frame = pandas.read_csv(csv_input, dtype=str, keep_default_na=False)
        except ValueError as error:
            raise MlflowException.invalid_parameter_value(f"the request is not valid CSV: {error}") from None
        return frame.rename(columns=model._signature_names(list(frame)))

    scoring_server.parse_csv_input = parse_csv_input


class TreadleModel(PythonModel):
    def load_context(self, context: Any) -> None:
        import treadle  # only now has MLflow put the export's code on the path

        self.refusal = treadle.InputError
        plugins = [context.artifacts[name] for name in sorted(context.artifacts) if name != "checkpoint"]
        # The export's copy of Treadle has a name of its own, and the plug-ins must register with that copy.
        installed = sys.modules.get("treadle")
        sys.modules["treadle"] = treadle
        try:
            self.model = treadle.load(context.artifacts["checkpoint"], plugins, **(context.model_config or {}))
        finally:
            del sys.modules["treadle"]
            sys.modules.update({"treadle": installed} if installed else {})
        _read_csv_as_text(self.model)

    # MLflow would take type hints here for a signature, in place of the stored one.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            return self.model.answer_request(model_input)
        except self.refusal as error:
            raise MlflowException.invalid_parameter_value(error.message) from None


set_model(TreadleModel())
