"""The cell compiler: equations, derivatives, stages, generated kernels."""
