"""Shapes, layouts, weights, buffers and calls. It knows a path and shapes, never a node or an op."""
