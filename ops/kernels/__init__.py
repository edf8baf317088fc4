"""The kernels that several ops share."""
