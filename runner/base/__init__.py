"""Typed options, YAML, text, the console, secrets and the lock."""
