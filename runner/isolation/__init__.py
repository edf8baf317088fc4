"""Running one node alone, to check it."""
