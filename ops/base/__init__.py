"""Errors, array types and the atomic write."""
