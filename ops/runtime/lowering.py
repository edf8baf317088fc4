"""Machine code for the primitives of `lanes` and `native`. Imported only when a kernel must be compiled."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, register_model

from ops.runtime import cpu, lanes, native
from ops.runtime.cpu import LANES

I32, I64, FLOAT, POINTER = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.IntType(8).as_pointer()
FLOATS, INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(I32, LANES)
CONTRACT = ("contract",)  # allows fused multiply-adds, and nothing that assumes finite values


class VectorType(types.Type):
    pass


VECTOR = VectorType("vector")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


class Emitter:
    """An IR builder with the idioms that the primitives share."""

    def __init__(self, context: Any, builder: Any, argument_types: Any) -> None:
        self.context, self.ir, self.argument_types = context, builder, argument_types

    def convert(self, value: Any, source: Any, kind: str) -> Any:
        """Kinds: `m`atrix, `i`nteger, `v`ector (which a number is spread to)."""
        if kind == "m":
            return self.context.make_array(source)(self.context, self.ir, value)
        if kind == "i":
            return self.context.cast(self.ir, value, source, types.int64)
        return value if source == VECTOR else self.spread(self.context.cast(self.ir, value, source, types.float32))

    def spread(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.ir.shuffle_vector(self.ir.insert_element(empty, scalar, I32(0)), empty, integers(0))

    def call(self, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), arguments, **flags)

    def opaque(self, value: Any) -> Any:
        """The same value, in a register, with its origin hidden from the optimiser."""
        return self.ir.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)

    def stride(self, matrix: Any, axis: int) -> Any:
        return self.ir.extract_value(matrix.strides, axis)

    def move(self, pointer: Any, count: Any, stride: Any) -> Any:
        return self.ir.gep(pointer, [self.ir.mul(count, stride)])

    def at(self, matrix: Any, row: Any, column: Any, column_stride: Any = None) -> Any:
        start = self.move(self.ir.bitcast(matrix.data, POINTER), row, self.stride(matrix, 0))
        return self.move(start, column, column_stride or I64(4))

    def check(self, matrix: Any, row: Any, column: Any, rows: Any = None, width: Any = None) -> None:
        """Under NUMBA_BOUNDSCHECK, a block's rows must be in the matrix, and each of its vectors must start there."""
        if not cpu.BOUNDS_CHECK:
            return
        for axis, (first, count) in enumerate([(row, rows), (column, width)]):
            end = self.ir.add(first, count or I64(1))
            beyond = self.ir.icmp_signed(">", end, self.ir.extract_value(matrix.shape, axis))
            with cgutils.if_unlikely(self.ir, self.ir.or_(beyond, self.ir.icmp_signed("<", first, I64(0)))):
                self.context.call_conv.return_user_exc(self.ir, IndexError, ("out of bounds",))

    def read(self, pointer: Any, kind: Any = FLOATS) -> Any:
        return self.ir.load(self.ir.bitcast(pointer, kind.as_pointer()), align=4)

    def write(self, pointer: Any, value: Any) -> None:
        self.ir.store(value, self.ir.bitcast(pointer, value.type.as_pointer()), align=4)

    def prefetch(self, pointer: Any, locality: int = 3) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(locality), I32(1))

    def word(self, address: Any) -> Any:
        return self.ir.inttoptr(address, I64.as_pointer())


def integers(value: int) -> Any:
    return INTEGERS([value - (1 << 32) if value >= 1 << 31 else value] * LANES)


def primitive(function: Any, result: Any, kinds: str, operator_on_vectors: bool = False) -> Callable[[Any], Any]:
    """Register the decorated function, which takes an `Emitter` and IR values, as the code of `function`."""

    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            if len(arguments) == len(kinds) and (VECTOR in arguments or not operator_on_vectors):
                return signature(result, *map(types.unliteral, arguments))
            return None

    def register(emit: Any) -> Any:
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            emitter = Emitter(context, builder, call.args)
            value = emit(emitter, *map(emitter.convert, values, call.args, kinds))
            return context.get_dummy_value() if result == types.none else value

        infer_global(function)(Typing)
        patterns = [(types.Any,) * len(kinds)]
        if operator_on_vectors:
            mixed = [(VectorType, types.Number), (types.Number, VectorType)] if len(kinds) == 2 else []
            patterns = [(VectorType,) * len(kinds), *mixed]
        for pattern in patterns:
            lower_builtin(function, *pattern)(lower)
        return emit

    return register


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        primitive(_function, VECTOR, "vv", True)(
            lambda e, a, b, how=_instruction: getattr(e.ir, how)(a, b, flags=CONTRACT)
        )
primitive(operator.neg, VECTOR, "v", True)(lambda e, a: e.ir.fneg(a))
primitive(lanes.splat, VECTOR, "v")(lambda e, a: a)
primitive(lanes.sqrt, VECTOR, "v")(lambda e, a: e.call(f"llvm.sqrt.v{LANES}f32", FLOATS, a))
primitive(lanes.absolute, VECTOR, "v")(lambda e, a: e.call(f"llvm.fabs.v{LANES}f32", FLOATS, a))
primitive(lanes.if_less, VECTOR, "vvvv")(lambda e, a, b, x, y: e.ir.select(e.ir.fcmp_ordered("<", a, b), x, y))
primitive(lanes.if_equal, VECTOR, "vvvv")(lambda e, a, b, x, y: e.ir.select(e.ir.fcmp_ordered("==", a, b), x, y))
primitive(lanes.largest, types.float32, "v")(lambda e, a: e.call(f"llvm.vector.reduce.fmax.v{LANES}f32", FLOAT, a))
primitive(lanes.prefetch, types.none, "mii")(lambda e, matrix, row, column: e.prefetch(e.at(matrix, row, column)))
primitive(lanes.address, types.int64, "mii")(lambda e, m, i, j: e.ir.ptrtoint(e.at(m, i, j, e.stride(m, 1)), I64))
primitive(native.peek, types.int64, "i")(lambda e, at: e.ir.load_atomic(e.word(at), "acquire", 8))
primitive(native.count_up, types.int64, "i")(lambda e, at: e.ir.atomic_rmw("add", e.word(at), I64(1), "monotonic"))
primitive(native.poke, types.none, "ii")(lambda e, at, value: e.ir.store_atomic(value, e.word(at), "release", 8))


@primitive(lanes.load, VECTOR, "mii")
def _load(e: Emitter, matrix: Any, row: Any, column: Any) -> Any:
    e.check(matrix, row, column)
    return e.read(e.at(matrix, row, column))


@primitive(lanes.store, types.none, "miiv")
def _store(e: Emitter, matrix: Any, row: Any, column: Any, value: Any) -> None:
    e.check(matrix, row, column)
    e.write(e.at(matrix, row, column), value)


@primitive(lanes.transpose, types.none, "miimiii")
def _transpose(e: Emitter, out: Any, row: Any, column: Any, source: Any, top: Any, left: Any, rows: Any) -> None:
    e.check(out, row, column, rows)
    e.check(source, top, left, I64(LANES))
    vectors = [e.read(e.at(source, e.ir.add(top, I64(i)), left)) for i in range(LANES)]
    half = LANES // 2
    zips = [INTEGERS([first + i // 2 + i % 2 * LANES for i in range(LANES)]) for first in (0, half)]
    for _ in range(LANES.bit_length() - 1):  # log2(LANES) perfect shuffles transpose a square
        vectors = [e.ir.shuffle_vector(vectors[i], vectors[i + half], order) for i in range(half) for order in zips]
    for i, vector in enumerate(vectors):
        with e.ir.if_then(e.ir.icmp_signed("<", I64(i), rows), likely=True):
            e.write(e.at(out, e.ir.add(row, I64(i)), column), vector)


@primitive(lanes.keep, VECTOR, "viv")
def _keep(e: Emitter, value: Any, count: Any, fill: Any) -> Any:
    kept = e.ir.icmp_signed("<", INTEGERS(list(range(LANES))), e.spread(e.ir.trunc(count, I32)))
    return e.ir.select(kept, value, fill)


@primitive(lanes.total, types.float32, "v")
def _total(e: Emitter, value: Any) -> Any:
    return e.call(f"llvm.vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(-0.0), value, fastmath=("reassoc",))


@primitive(lanes.low_bits_as_exponent, VECTOR, "v")
def _low_bits_as_exponent(e: Emitter, value: Any) -> Any:
    return e.ir.bitcast(e.ir.shl(e.ir.bitcast(value, INTEGERS), integers(23)), FLOATS)


@primitive(lanes.exponent, VECTOR, "v")
def _exponent(e: Emitter, value: Any) -> Any:
    return e.ir.sitofp(e.ir.sub(e.ir.ashr(e.ir.bitcast(value, INTEGERS), integers(23)), integers(127)), FLOATS)


@primitive(lanes.mantissa, VECTOR, "v")
def _mantissa(e: Emitter, value: Any) -> Any:
    fraction = e.ir.and_(e.ir.bitcast(value, INTEGERS), integers(0x7FFFFF))
    return e.ir.bitcast(e.ir.or_(fraction, integers(0x3F800000)), FLOATS)


@primitive(lanes.narrow, VECTOR, "vv")
def _narrow(e: Emitter, first: Any, second: Any) -> Any:
    if cpu.BFLOAT16:  # as assembly, since llvmlite has no type for bfloat16
        kind = ir.FunctionType(FLOATS, [FLOATS] * 2)
        return e.ir.asm(kind, "vcvtne2ps2bf16 $1, $2, $0", "=v,v,v", [first, second], False)
    even, odd = (e.ir.shuffle_vector(first, second, INTEGERS(list(range(start, 2 * LANES, 2)))) for start in (0, 1))
    return _pair(e, even, odd)


@primitive(lanes.pair, VECTOR, "vv")
def _pair(e: Emitter, low: Any, high: Any) -> Any:
    if cpu.BFLOAT16 and cpu.WORD_VECTORS:
        halves = e.ir.bitcast(_narrow(e, low, high), ir.VectorType(ir.IntType(16), 2 * LANES))
        interleaved = ir.VectorType(I32, 2 * LANES)([i // 2 + i % 2 * LANES for i in range(2 * LANES)])
        return e.ir.bitcast(e.ir.shuffle_vector(halves, halves, interleaved), FLOATS)

    def rounded(value: Any) -> Any:
        bits = e.ir.bitcast(value, INTEGERS)
        odd = e.ir.and_(e.ir.lshr(bits, integers(16)), integers(1))
        return e.ir.add(bits, e.ir.add(odd, integers(0x7FFF)))

    lower = e.ir.lshr(rounded(low), integers(16))
    upper = e.ir.and_(rounded(high), integers(0xFFFF0000))
    return e.ir.bitcast(e.ir.or_(lower, upper), FLOATS)


@primitive(lanes.pack_bytes, VECTOR, "vvvv")
def _pack_bytes(e: Emitter, *vectors: Any) -> Any:
    packed = integers(0)
    for index, vector in enumerate(vectors):
        bits = e.ir.bitcast(e.ir.fadd(vector, FLOATS([2.0**23] * LANES)), INTEGERS)  # the sum's low bits are rounded
        packed = e.ir.or_(packed, e.ir.shl(e.ir.and_(bits, integers(0xFF)), integers(8 * index)))
    return e.ir.bitcast(packed, FLOATS)


@primitive(lanes.uniform, VECTOR, "ii")
def _uniform(e: Emitter, key: Any, counter: Any) -> Any:
    bits = e.ir.add(e.spread(e.ir.trunc(counter, I32)), INTEGERS(list(range(LANES))))
    for half in (key, e.ir.lshr(key, I64(32))):
        bits = e.ir.xor(bits, e.spread(e.ir.trunc(half, I32)))
        for shift, factor in lanes.MIXERS:
            bits = e.ir.mul(e.ir.xor(bits, e.ir.lshr(bits, integers(shift))), integers(factor))
    return e.ir.fmul(e.ir.sitofp(e.ir.lshr(bits, integers(8)), FLOATS), FLOATS([2.0**-24] * LANES))


@primitive(native.swap_if, types.boolean, "iii")
def _swap_if(e: Emitter, at: Any, expected: Any, value: Any) -> Any:
    return e.ir.extract_value(e.ir.cmpxchg(e.word(at), expected, value, "acq_rel", "acquire"), 1)


@primitive(native.pause, types.none, "")
def _pause(e: Emitter) -> None:
    if cpu.X86:
        e.call("llvm.x86.sse2.pause", ir.VoidType())
    elif cpu.ARM:
        e.call("llvm.aarch64.isb", ir.VoidType(), I32(15))


@primitive(native.ticks, types.int64, "")
def _ticks(e: Emitter) -> Any:
    if cpu.ARM:  # its cycle counter is closed to programs
        return e.ir.asm(ir.FunctionType(I64, []), "mrs $0, cntvct_el0", "=r", [], True)
    return e.call("llvm.readcyclecounter", I64)


@primitive(native.call_function, types.int32, "iiii")
def _call_function(e: Emitter, function: Any, *words: Any) -> Any:
    return e.ir.call(e.ir.inttoptr(function, ir.FunctionType(I32, [I64] * 3).as_pointer()), words)


@primitive(native.call_kernel, types.int32, "i" * 8)
def _call_kernel(e: Emitter, entry: Any, *words: Any) -> Any:
    return e.ir.call(e.ir.inttoptr(entry, ir.FunctionType(I32, [I64] * 7).as_pointer()), words)


@primitive(native.swap_float_mode, types.int32, "i")
def _swap_float_mode(e: Emitter, mode: Any) -> Any:
    if not cpu.X86:
        return I32(0)
    cell = cgutils.alloca_once(e.ir, I32)
    e.call("llvm.x86.sse.stmxcsr", ir.VoidType(), e.ir.bitcast(cell, POINTER))
    before = e.ir.load(cell)
    e.ir.store(e.ir.trunc(mode, I32), cell)
    e.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), e.ir.bitcast(cell, POINTER))
    return before
