"""From a table's columns to arrays and back. base.py has the contract of a field type, and types/ the shipped ones."""
