"""A block's stages as kernel calls on a plan's buffers."""

from collections.abc import Mapping, Sequence

from ops.base.arrays import Array
from ops.cells.codegen import generate
from ops.cells.stages import Barrier, Block, Fused
from ops.cells.terms import Place, Space
from ops.kernels import rows as row_kernels
from ops.plan import products
from ops.plan.calls import make_call
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.weights import Weight
from ops.runtime.buffers import padded
from ops.runtime.cache import Kernel, generated_kernel
from ops.runtime.cpu import LANES
from ops.runtime.program import Call

ROW_KERNELS: dict[str, Kernel] = {
    "layer_norm": row_kernels.normalise,
    "layer_norm_backward": row_kernels.normalise_backward,
    "sum": row_kernels.sum_runs,
}


class BoundBlock:
    """Its user adds the shared buffers to `buffers`, and the indexes to `links`."""

    def __init__(
        self,
        plan: NodePlan,
        block: Block,
        weights: Mapping[str, Weight],
        widths: Mapping[str, int],
        rows: Mapping[str, Rows],
        spans: Mapping[str, Array] | None = None,  # in a loop, the rows of each step
    ) -> None:
        self.plan, self.block, self.weights, self.widths, self.rows = plan, block, weights, widths, rows
        self.spans = spans or {name: each.span for name, each in rows.items()}
        self.buffers: dict[str, Array] = {}
        self.links: dict[str, Array] = {}
        self.adds: dict[str, bool] = {}  # for the gradients of inputs, whether they already hold something
        self._blocked: dict[str, int] = {}  # the width of a block, for buffers that have several

    def allocate(self, name: str, space: Space, blocks: int) -> Array:
        self._blocked[name] = width = self.widths[space.width]
        self.buffers[name] = self.plan.matrix(self.rows[space.rows].capacity, padded(width) * (blocks - 1) + width)
        return self.buffers[name]

    def view(self, place: Place, blocks: int = 1) -> Array:
        place = self.block.aliases.get(place._replace(link=None), place)
        if place.buffer not in self.buffers:  # made on first use: evaluation needs none for gradients
            own = self.block.buffers[place.buffer]
            self.allocate(place.buffer, own.space, own.blocks)
        if (width := self._blocked.get(place.buffer)) is None:
            return self.buffers[place.buffer]
        first = place.block * padded(width)
        return self.buffers[place.buffer][:, first : first + padded(width) * (blocks - 1) + width]

    def forward(self) -> list[Call]:
        return self._calls(self.block.forward, "forward")

    def backward(self) -> list[Call]:
        for name in self.block.vectors:
            self.buffers[f"sum:{name}"] = self.plan.thread_sums(self.weights[name])
        return self._calls(self.block.backward, "backward")

    def add_weight_gradients(self) -> None:
        """After all the steps, so that each matrix needs just one large multiply."""
        if self.plan.trains:
            for name, rows, operand, gradient in self.block.matrix_gradients:
                arrays = self.view(operand), self.view(gradient)
                products.add_weight_gradient(self.plan, self.rows[rows], self.weights[name], *arrays)
        for name in self.block.vectors:
            self.plan.collect(self.weights[name], self.buffers[f"sum:{name}"])

    def _calls(self, stages: Sequence[Fused | Barrier], direction: str) -> list[Call]:
        return [self._fused(s, f"fused_{direction}") if isinstance(s, Fused) else self._barrier(s) for s in stages]

    def _fused(self, stage: Fused, name: str) -> Call:
        source, width = generate(name, stage, self.block), self.widths[stage.space.width]
        arguments: list[object] = [width]
        for kind, key in source.arguments:
            if isinstance(key, Place):
                arguments.append(self.view(key) if kind == "matrix" else self.adds[key.buffer])
            else:
                arguments.append(self.links[key] if kind == "link" else self.weights[key].data)
        cost = source.cycles * padded(width) // LANES
        return Call(generated_kernel(name, source.text), self.spans[stage.space.rows], arguments, cost)

    def _barrier(self, stage: Barrier) -> Call:
        rows = self.spans[stage.space.rows]
        if not stage.matrices:
            extra = [self.links["first_edge"]] if stage.op == "sum" else []
            return make_call(ROW_KERNELS[stage.op], rows, self.view(stage.out), *map(self.view, stage.operands), *extra)
        backward, count = stage.op == "back_product", len(stage.matrices)
        own = self.block.buffers.get(stage.out.buffer)
        return products.product(
            self.plan,
            rows,
            self.view(stage.out, 1 if backward else count),
            self.view(stage.operands[0], count if backward else 1),
            [self.weights[name] for name in stage.matrices],
            backward=backward,
            add=self.adds.get(stage.out.buffer, False),
            scratch=own is not None and own.scratch,
        )
