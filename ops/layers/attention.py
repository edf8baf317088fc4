"""Attention, to a sequence's own rows or to those of another."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import attention as kernels
from ops.kernels.maths import SMALLEST_EPS
from ops.layers.adapters import Adaptable
from ops.layers.base import Arrays, Context, Named, Parameter, at_least, log_softmax, option, sequences, vectors
from ops.layers.formula import build_formula
from ops.onnx.builder import Tensor
from ops.onnx.node import LOWEST, OnnxNode
from ops.plan.heads import build_head_norm, build_heads, build_turns, frequencies
from ops.plan.history import History
from ops.plan.initialisers import ONE, ZERO, by_fan_in
from ops.plan.low_precision import attention_words
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.buffers import padded
from ops.runtime.cpu import LANES


@dataclass(frozen=True, kw_only=True)
class Attention(Adaptable, name="attention"):
    """Scaled dot-product attention with several heads (Vaswani et al. 2017). An empty source gives zeros.

    With one input, each row attends to its own sequence. A second input is the source of the keys and values: another
    sequence of the same example, or the rows under each row of the first input.

    `W_q`, `W_k`, `W_v` and `W_o` are `[outputs, inputs]`, with a head's features together.
    """

    arity = (1, 2)
    mixes_examples = True

    heads: int = option("How many. Without `head_size`, they must divide `size`.", default=1)
    key_heads: int | None = option("Fewer heads of keys and values, each shared by neighbouring heads.", default=None)
    size: int | None = option("The width of the output; by default, the input's.", default=None)
    head_size: int | None = option("The width of a head; by default, `size` over `heads`.", default=None)
    head_norm: float | None = option(
        "The eps of an RMS norm of each head's queries and keys, with the gains `g_q` and `g_k`.", default=None
    )
    scale: float | None = option("The factor on the dot products; by default, `head_size ** -0.5`.", default=None)
    causal: bool = option("A row sees only itself and earlier rows.", default=False)
    window: int | None = option("A row sees only rows that are fewer than this many away.", default=None)
    rotary: bool = option("Rotary position embeddings (RoPE), which pair the two halves of a head.", default=False)
    rotary_base: float = option("About RoPE's longest wavelength, over 2π.", default=10000.0)
    rotary_scaling: list[float] | None = option(
        "`[factor, low, high, length]`, as in Llama 3.1. Waves that turn fewer than `low` times in `length` rows are "
        "slowed by `factor`, and those that turn more than `high` times are not.",
        default=None,
    )
    dropout: float = option("In training, the chance that a share of attention is zeroed.", default=0.0)
    bias: bool = option("Add the biases `b_q`, `b_k`, `b_v` and `b_o`.", default=False)
    output_bias: bool | None = option("Add `b_o`, or leave it out, whatever `bias` is.", default=None)

    def __post_init__(self) -> None:
        at_least(self, 1, "heads", "key_heads", "size", "head_size", "window", "rotary_base", "adapter")
        if self.heads % (self.key_heads or 1):
            fix = f"Set key_heads to {_divisors(self.heads)}."
            raise InputError(
                f"{self.key_heads} key heads can't be shared evenly by {self.heads} heads. {fix}", "key_heads"
            )
        if self.scale is not None and not 0 < self.scale < 1e30:
            raise InputError(f"scale must be above 0, not {self.scale}.", "scale")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and less than 1, not {self.dropout}.", "dropout")
        for name in ("rotary_base", "rotary_scaling"):
            if getattr(self, name) != getattr(Attention, name) and not self.rotary:
                raise InputError(f"{name} does nothing without `rotary: true`.", name)
        scaling = self.rotary_scaling
        if scaling is not None and not (len(scaling) == 4 and min(scaling) > 0 and scaling[1] < scaling[2]):
            message = "rotary_scaling must be [factor, low, high, length], all above 0, with low below high."
            raise InputError(message, "rotary_scaling")
        if self.head_norm is not None and not self.head_norm >= SMALLEST_EPS:
            raise InputError(f"head_norm is an eps, which must be at least {SMALLEST_EPS}.", "head_norm")

    def looks_ahead(self) -> bool:
        return not self.causal

    def carries(self) -> Literal["nothing", "fixed", "growing"]:
        return "nothing" if not self.causal else "fixed" if self.window else "growing"

    def input_names(self, count: int) -> Sequence[str]:
        return ("queries", "source") if count > 1 else ()

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x = vectors(inputs[0])
        source = sequences(inputs[-1])
        size = self._size(inputs)
        if source.level.parent not in (x.level, x.level.parent):
            fix = "Give it two sequences of one example, or pool the deeper one first."
            raise InputError(f"the rows of {x} and of its source {source} are unrelated. {fix}", "input")
        for name in ("causal", "window", "rotary"):
            if getattr(self, name) and x.level != source.level:
                raise InputError(f"{name} compares places in one sequence, and its source is another. Remove it.", name)
        if size % self.heads and not self.head_size:
            fix = f"Set heads to {_divisors(size)}, or set a size that it divides."
            raise InputError(f"{self.heads} heads don't divide the width {size}. {fix}", "heads")
        if self.rotary and (width := self._head_size(inputs)) % 2:
            raise InputError(f"rotary turns pairs, and a head has {width} features. Change heads or size.", "rotary")
        return Shape(x.level, (size,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        width = self._head_size(inputs)
        inner = width * self.heads
        keys = (width * (self.key_heads or self.heads), inputs[-1].width)
        shapes = {"q": (inner, inputs[0].width), "k": keys, "v": keys, "o": (self._size(inputs), inner)}
        biased = dict.fromkeys("qkvo", self.bias) | ({} if self.output_bias is None else {"o": self.output_bias})
        biases = {f"b_{name}": Parameter(shape[:1], ZERO) for name, shape in shapes.items() if biased[name]}
        gains = {f"g_{name}": Parameter((width,), ONE) for name in "qk" if self.head_norm}
        matrices = {f"W_{name}": Parameter(shape, by_fan_in(shape[1])) for name, shape in shapes.items()}
        return self.with_adapters(matrices | biases | gains)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """Compute the output as in evaluation, with no dropout."""
        mixed = np.zeros((len(inputs[0]), len(weights["W_q"])))
        for (rows, source), shares in zip(_pairs(context), self.attention_maps(inputs, weights, context), strict=True):
            mixed[rows] = np.hstack(list(shares @ self._project("v", inputs[-1][source], weights)))
        return mixed @ self.merged(weights, "W_o").T + weights.get("b_o", 0.0)

    def attention_maps(self, inputs: Arrays, weights: Named, context: Context) -> list[Array]:
        maps = []
        for rows, source in _pairs(context):
            q, k = self._project("q", inputs[0][rows], weights), self._project("k", inputs[-1][source], weights)
            scores = q @ k.transpose(0, 2, 1) * self._scale(q.shape[2])
            ahead = np.arange(k.shape[1]) - np.arange(q.shape[1])[:, None]
            reach = self._reach()
            scores[:, (ahead < -reach[0]) | (ahead > reach[1])] = -np.inf
            maps.append(np.exp(log_softmax(scores)) if scores.size else scores)
        return maps

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        width = self._head_size(plan.shapes)
        key_heads = self.key_heads or self.heads
        level = plan.level(plan.shapes[-1].level)
        # A window of 1 needs no earlier row, but a ring can't be empty.
        history = History(plan, level, self.window and max(self.window - 1, 1))
        turns = build_turns(plan, level.rows, history.places(), self._rates(width)) if self.rotary else None
        sources = {"q": inputs[0], "k": inputs[-1], "v": inputs[-1]}
        q, k, v = (self.build_linear(plan, x, weights, f"W_{name}", f"b_{name}") for name, x in sources.items())
        if self.head_norm:
            q = build_head_norm(plan, q, weights["g_q"], self.head_norm, trains=not self.adapter)
            k = build_head_norm(plan, k, weights["g_k"], self.head_norm, trains=not self.adapter)
        if self.scale is not None:  # the kernels apply the default
            q = build_formula(plan, f"x * {self.scale * width**0.5!r}", [q], {})
        q = build_heads(plan, q, self.heads, padded(width), width, turns)
        k = build_heads(plan, k, key_heads, padded(width), width, turns)
        v = build_heads(plan, v, key_heads, padded(width), width)
        mixed = build_heads(plan, self._build_tiles(plan, q, k, v, history), self.heads, width, width)
        return self.build_linear(plan, mixed, weights, "W_o", "b_o")

    def _build_tiles(self, plan: NodePlan, q: Value, k: Value, v: Value, history: History) -> Value:
        own = plan.level(plan.shape.level)
        source = history.level
        width = self._head_size(plan.shapes)
        runs = plan.integers(kernels.NUMBER + 1, source.runs.capacity)
        one_query = own is source.parent
        places = (own.starts, own.lengths, source.starts, source.lengths, source.carry_in, history.seen)
        plan.call(kernels.describe_runs, source.runs, runs, *places, source.first_run, one_query, cost=0)
        ring_k, ring_v = (history.of("keys", k), history.of("values", v)) if self.causal else (k.data, v.data)
        sizes = [self.heads, self.key_heads or self.heads, width, padded(width), *self._reach(), history.depth]
        tiles = plan.matrix(plan.threads * kernels.tile_rows(padded(width)), kernels.QUERIES)
        tiles[kernels.RAMP :: kernels.tile_rows(padded(width))] = np.arange(kernels.QUERIES)
        chance = (plan.whole.feed.random, float(self.dropout * plan.training))
        scratch = (tiles, plan.matrix(plan.threads * 2 * kernels.QUERIES, padded(width)))
        shared = (
            runs,
            source.runs.span,
            np.array([*sizes, zlib.crc32(plan.path.encode())], np.int64),
            *chance,
            *scratch,
            attention_words(plan, max(kernels.KEYS, kernels.QUERIES, padded(width))),
        )
        out = plan.value(q.rows, q.width)
        log_sums = plan.matrix(q.rows.capacity, self.heads)
        cost = 4 * q.width * min(k.rows.capacity // source.runs.capacity + 1, kernels.KEYS) // LANES
        operands = (q.data, k.data, v.data, ring_k, ring_v)
        plan.call(kernels.attend, q.rows, out.data, log_sums, *operands, *shared, cost=cost)
        plan.clear_padding(own, out.data)
        history.advance()

        def backward(d_out: Array) -> None:
            gradients = [plan.gradient_to_put(value)[0] for value in (q, k, v)]
            known = (d_out, out.data, log_sums, q.data, k.data, v.data, ring_k, ring_v)
            # On a span that is never empty, since a source's gradients must be set even where there is no query.
            plan.call(
                kernels.attend_backward,
                source.runs,
                *gradients,
                *known,
                *shared,
                cost=cost * (q.rows.capacity // source.runs.capacity + 1),
            )
            for level, gradient in zip((own, source, source), gradients, strict=True):
                plan.clear_padding(level, gradient)

        plan.on_backward(out, backward)
        return out

    def _size(self, inputs: Sequence[Shape]) -> int:
        return self.size or inputs[0].width

    def _head_size(self, inputs: Sequence[Shape]) -> int:
        return self.head_size or self._size(inputs) // self.heads

    def _scale(self, head_size: int) -> float:
        return float(head_size**-0.5 if self.scale is None else self.scale)

    def _rates(self, width: int) -> Array:
        """Return the radians by which each pair of a head's features turns from one place to the next."""
        rates = frequencies(width // 2, width, self.rotary_base)
        if self.rotary_scaling is None:
            return rates
        factor, low, high, length = self.rotary_scaling
        unscaled = np.clip((length * rates / (2 * np.pi) - low) / (high - low), 0, 1)
        return np.asarray(rates * (unscaled + (1 - unscaled) / factor))

    def _reach(self) -> tuple[int, int]:
        """Return how many rows a row sees behind it, and ahead."""
        behind = min(self.window - 1, kernels.NO_LIMIT) if self.window else kernels.NO_LIMIT
        return behind, 0 if self.causal else behind

    def _project(self, name: str, x: Array, weights: Named) -> Array:
        """[heads, rows, features], with shared heads repeated."""
        weight = self.merged(weights, f"W_{name}")
        width = len(weights["W_q"]) // self.heads
        heads = (
            (x @ weight.T + weights.get(f"b_{name}", 0.0))
            .reshape(len(x), len(weight) // width, width)
            .transpose(1, 0, 2)
        )
        if self.head_norm and name != "v":
            heads = heads / np.sqrt((heads * heads).mean(-1, keepdims=True) + self.head_norm) * weights[f"g_{name}"]
        if self.rotary and name != "v":
            turns = np.exp(1j * np.arange(len(x))[:, None] * self._rates(width))
            turned = (heads[..., : width // 2] + 1j * heads[..., width // 2 :]) * turns
            heads = np.concatenate([turned.real, turned.imag], axis=2)
        return np.repeat(heads, self.heads // len(heads), axis=0)

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        source = node.rows(-1)
        width = self._head_size(node.shapes)
        one_query = node.shape.level == node.shapes[-1].level.parent
        swap = [*range(source.axis), source.axis + 1, source.axis, source.axis + 2]
        key_heads = self.key_heads or self.heads
        behind, ahead = self._reach()

        def project(name: str, x: Tensor, count: int) -> Tensor:
            """[..., heads, rows, features], with the keys and values of earlier calls first."""
            x = x.affine(self.merged(weights, f"W_{name}"), weights.get(f"b_{name}")).reshaped(1, [count, width])
            if self.head_norm and name != "v":
                x = x.standardised([-1], self.head_norm, centres=False) * weights[f"g_{name}"]
            if self.rotary and name != "v":
                angles = node.angles(np.tile(self._rates(width), 2)).widened(-2)
                x = x * angles("Cos") + x.part(width // 2, width)("Neg").joined(x.part(0, width // 2)) * angles("Sin")
            if name != "q":
                x = node.after_earlier(name, x.reshaped(2, [count * width]), count * width, behind).reshaped(
                    1, [count, width]
                )
            return x("Gather", np.arange(self.heads) * count // self.heads, axis=-2)("Transpose", perm=swap)

        q = project("q", inputs[0].widened(-2) if one_query else inputs[0], self.heads)
        k, v = (project(name, inputs[-1], key_heads) for name in "kv")
        places = node.builder.count_to(k.length(-2)) - (k.length(-2) - inputs[-1].length(-2))  # negative if earlier
        known = (places < source.lengths.widened(-1)) & (places + node.seen.widened(-1) > -1)
        distances = places - node.builder.count_to(q.length(-2)).widened(-1)
        seen = known.widened(-3, -2) & (distances > -behind - 1) & (distances < ahead + 1)
        scores = (
            q @ k("Transpose", perm=[*range(source.axis + 1), source.axis + 2, source.axis + 1]) * self._scale(width)
        )
        mixed = (seen("Where", scores, LOWEST)("Softmax") @ v)("Transpose", perm=swap)
        return mixed.reshaped(3 if one_query else 2, [self.heads * width]).affine(
            self.merged(weights, "W_o"), weights.get("b_o")
        )


def _pairs(context: Context) -> list[tuple[slice, slice]]:
    """Return the rows of each sequence's queries, and of its source."""
    level = context.shapes[-1].level
    sources = context.layouts[level.name].runs()
    if level.parent == context.shapes[0].level:
        return [(slice(row, row + 1), run) for row, run in enumerate(sources)]
    return list(zip(context.layout.runs(), sources, strict=True))


def _divisors(number: int) -> str:
    *others, last = (str(each) for each in range(1, min(number, 32) + 1) if number % each == 0)
    return f"{', '.join(others)} or {last}" if others else last
