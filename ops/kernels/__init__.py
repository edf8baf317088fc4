"""The kernel backend and the kernels that several ops share."""
