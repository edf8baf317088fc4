"""Calls that multiply by weights."""

from collections.abc import Sequence
from dataclasses import replace

from ops.base.arrays import Array
from ops.kernels import int8, matmul, sparse
from ops.kernels import rows as row_kernels
from ops.plan import low_precision
from ops.plan.calls import make_call
from ops.plan.compact import compact_copy
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan, collecting
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.buffers import padded
from ops.runtime.cache import Kernel
from ops.runtime.cpu import LANES
from ops.runtime.program import Call, span

ONE_CACHE = 500_000  # floats, in the largest second-level caches
CYCLES_TO_FETCH = 12  # a vector from beyond it
SIDE_BY_SIDE = 5  # gradients at most, as each has scratch of its own


def product(
    plan: NodePlan,
    rows: Array,
    out: Array,
    x: Array,
    weights: Sequence[Weight],
    *,
    backward: bool = False,
    add: bool = False,
    bias: Array | None = None,
    scratch: bool = False,
) -> Call:
    """Return a call that writes `x` times each weight side by side in `out`.

    With `backward`, it sums the blocks of `x` times the weights' transposes instead.
    """
    depth = x.shape[1]
    vectors = padded(out.shape[1]) // LANES
    in_bfloat16 = plan.whole.compute.precision == "bfloat16"
    compact = compact_copy(plan, weights, backward)
    if compact:
        panels = compact.panels
    elif in_bfloat16:
        panels = low_precision.bfloat16_panels(plan, weights, depth, vectors, backward)
    elif len(weights) == 1 and backward == weights[0].table:
        panels = weights[0].data  # already the right way round
    else:
        panels = _packed(plan, weights, depth, vectors, backward)
    mode = matmul.BIAS if bias is not None else matmul.ADD if add else matmul.OVERWRITE
    arguments = (out, x, panels, out if bias is None else bias, mode, scratch)
    # A few rows cost more than their multiplies, as the panels must be read; a row is priced between the two.
    cost = depth * vectors
    flops = 2 * sum(weight.data.size for weight in weights)
    if not plan.training and plan.whole.weight_floats > ONE_CACHE:
        cost *= CYCLES_TO_FETCH  # so that even one row is shared out, and each core keeps a part of the weights
    if compact and compact.scales is not None:
        quantised = (*arguments, compact.scales, *low_precision.int8_scratch(plan, depth))
        return Call(int8.multiply_int8, rows, quantised, cost // 4, flops, "by_row")
    call = Call(matmul.multiply, rows, arguments, cost, flops, "by_row")
    return low_precision.bfloat16_multiply(plan, call, depth) if in_bfloat16 else call


def _packed(plan: NodePlan, weights: Sequence[Weight], depth: int, vectors: int, backward: bool) -> Array:
    width = matmul.panel_vectors(vectors)
    panels = plan.matrix(-(-vectors // width) * depth, width * LANES)
    for index, weight in enumerate(weights):
        first = sum(padded(each.shape[0]) for each in weights[:index])
        rows, columns = weight.data.shape
        if backward == weight.table:
            copy = Call(matmul.pack, span(rows), (panels, depth, weight.data, first), columns)
        else:
            arguments = (panels, depth, weight.whole, columns, first)
            copy = Call(matmul.pack_transposed, span(rows), arguments, columns)
        plan.add_packing(replace(copy, parallel_group="packing"), weight)
    return panels


def add_weight_gradients(plan: NodePlan, products: Sequence[tuple[Rows, Weight, Array, Array]]) -> None:
    """Each has the rows, the weight, its operand and the gradient of their product."""
    jobs: dict[Weight, list[Call]] = {}
    for rows, weight, x, d_out in products:
        if weight in plan.fixed:
            continue
        if weight in jobs or len(jobs) == SIDE_BY_SIDE:
            plan.add_side_by_side(list(jobs.values()))
            jobs = {}
        call = _weight_gradient(plan, rows, weight, x, d_out)
        jobs[weight] = plan.split_reduction(call, len(weight.grad), rows.capacity, beside=len(jobs))
    plan.add_side_by_side(list(jobs.values()))


def _weight_gradient(plan: NodePlan, rows: Rows, weight: Weight, x: Array, d_out: Array) -> Call:
    left, right = (d_out, x) if weight.table else (x, d_out)
    size = weight.data.size
    call = Call(matmul.weight_gradient, rows.span, (weight.grad, left.T, right), size // LANES, 2 * size)
    if plan.whole.compute.precision == "bfloat16":
        kernel, arguments = low_precision.bfloat16_weight_gradient(plan, weight.grad, left, right)
        return replace(call, kernel=kernel, arguments=arguments)
    return call


def linear(plan: NodePlan, x: Value, weight: Weight, bias: Weight | None, onto: Value | None = None) -> Value:
    """Multiply by a weight. The product is added to the `bias`, or in place to `onto`, which nothing has read yet."""
    out = onto or plan.value(x.rows, weight.shape[0])
    call = product(plan, x.rows.span, out.data, x.data, [weight], add=bool(onto), bias=bias.data if bias else None)
    in_place = plan.training and plan.trains and call.arguments[2] is weight.data  # as it changes at every step
    skips_zeros = in_place and not onto and x.width >= sparse.LEAST_INPUTS and out.width >= sparse.LEAST_OUTPUTS
    bits = [plan.integers(plan.threads, matmul.ROW_BLOCK)] if skips_zeros else []
    if in_place:
        kernel: Kernel = sparse.multiply_sparse if skips_zeros else matmul.multiply_apart
        call = replace(call, kernel=kernel, arguments=(*call.arguments[:-1], *bits))
        plan.add_side_by_side([plan.split_reduction(call, x.rows.capacity, x.width)])
    else:
        plan.add(call)

    def backward(d_out: Array) -> None:
        if x.requires_grad:
            d_x, add = plan.gradient_to_put(x)
            plan.add(product(plan, x.rows.span, d_x, d_out, [weight], backward=True, add=add))
        if not plan.trains:
            return
        call = replace(_weight_gradient(plan, x.rows, weight, x.data, d_out), order="late")
        if skips_zeros:
            call = replace(call, kernel=sparse.weight_gradient_sparse, arguments=(*call.arguments, *bits))
        jobs = [] if weight in plan.fixed else [plan.split_reduction(call, len(weight.grad), x.rows.capacity)]
        if bias and bias not in plan.fixed:
            sums = plan.thread_sums(bias)
            summing = replace(make_call(row_kernels.add_column_sums, x.rows.span, sums, d_out), order="late")
            jobs.append([summing, collecting(bias, sums)])
        plan.add_side_by_side(jobs)

    plan.on_backward(out, backward)
    return out
