"""Vectors, the compile cache and the thread pool: the only code that touches numba's internals."""
