"""The compiler of equations, for recurrent cells, ops and losses. Its passes, in order:

1. `grammar` parses each equation into an `Expression`.
2. `axes` infers each expression's named axes, and `sizes` gives the axes their widths.
3. `lowering` turns expressions into `Term`s, the intermediate representation.
4. `derivatives` adds the terms of the backward pass.
5. `stages` groups the terms into a `Routine` of matrix multiplies and fused loops.
6. `storage` decides which of the routine's buffers share memory, and how they are laid out.
7. `codegen` writes the source of each fused loop, and `emit` adds the kernel calls to a plan.

Three drivers run the passes: `stateless` for an op, `compile` for a cell that runs step by step, and `scan` for a cell
with a large state. `interpreter` is the NumPy reference that they are tested against.
"""
