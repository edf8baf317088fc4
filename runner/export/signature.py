"""An exported model's MLflow signature."""

from typing import Any

from runner.export.request_columns import TEXT, UNNAMED, answer, request_columns, takes_text
from runner.formats.results import Record
from runner.inference.model import Model


def signature(model: Model, example: list[Record]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, DataType, Schema
    from pandas import DataFrame

    predictor, kinds = model.usual_predictor, {"string": DataType.string, "double": DataType.double, "any": AnyType()}
    columns = request_columns(predictor)
    names = [column.name for column in columns] or [TEXT]
    # MLflow drops the columns that it isn't told of, and can't require either these or those. `answer` does.
    either = takes_text(predictor) and names != [TEXT]
    inputs = [ColSpec(kinds[column.kind], column.name, not either) for column in columns]
    if either:
        inputs.insert(0, ColSpec(DataType.string, UNNAMED, False))  # first, as MLflow takes its place for its name
    if takes_text(predictor) and TEXT not in (column.name for column in columns):
        inputs.append(ColSpec(DataType.string, TEXT, not either))
    record = answer(predictor, DataFrame(example))[0]
    outputs = [ColSpec(_type_of(value), name, name not in names) for name, value in record.items()]
    return ModelSignature(Schema(inputs) if inputs else None, Schema(outputs))


def _type_of(value: Any) -> Any:
    from mlflow.types.schema import AnyType, Array, DataType, Map

    if isinstance(value, dict) and value:
        return Map(_type_of(next(iter(value.values()))))
    if isinstance(value, list) and value:
        return Array(_type_of(value[0]))
    plain = {str: DataType.string, float: DataType.double, int: DataType.long, bool: DataType.boolean}
    return plain.get(type(value)) or AnyType()
