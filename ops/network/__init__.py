"""Nodes, and a graph of them as something that steps."""
