"""Numerics: kernels, the cell compiler and the ops. Private; use `import treadle`."""
