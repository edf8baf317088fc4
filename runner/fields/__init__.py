"""From cells to arrays and back. base.py has the contract of a field type, and types/ has one file for each."""
