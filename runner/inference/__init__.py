"""A loaded model: evaluating, predicting and sampling."""
