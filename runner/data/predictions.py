"""Input for a trained model, and its predictions in that input's order."""

from runner.data.records import Prediction, records
from runner.data.unlabelled import Unlabelled, read_input, read_texts
from runner.data.writers import check_output, write

__all__ = ["Prediction", "Unlabelled", "check_output", "read_input", "read_texts", "records", "write"]
