"""Forecasts: from a table of series to windows, and from predictions back to a table."""
