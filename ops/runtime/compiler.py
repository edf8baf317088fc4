"""From a kernel's Python function to an object file."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from numba import types

from ops.runtime import amx, cpu, sparse_row, tile  # noqa: F401  (importing them registers the primitives)
from ops.runtime.frontend import numba_type, translate
from ops.runtime.lanes import Work

OBJECTS_PER_COLLECTION = 100_000
WORK_WORDS = len(Work._fields)


def compile_object(kernel: Callable[..., Any], kinds: Sequence[str], entry: str) -> bytes:
    """Code whose one symbol is `int32 entry(words *arguments, *Work)`, or a `shared` helper as numba would call it."""
    is_helper, work = hasattr(kernel, "kinds"), types.NamedUniTuple(types.int64, WORK_WORDS, Work)
    with _seldom_collecting():
        translation = translate(kernel, (*([] if is_helper else [work]), *map(numba_type, kinds)))
    module, *others = map(llvm.parse_assembly, translation.modules.values())
    for other in others:
        module.link_in(other)
    function = module.get_function(translation.symbol)
    if is_helper:
        function.name = entry
    else:
        wrapper = llvm.parse_assembly(_entry_source(entry, function.name, [str(a.type) for a in function.arguments]))
        wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
        module.link_in(wrapper)
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != entry and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    machine = cpu.target_machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """numba makes many objects and keeps most of them, so looking for garbage at the usual rate only costs time."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_PER_COLLECTION, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _entry_source(entry: str, name: str, parameters: list[str]) -> str:
    """numba passes a result, an error, then each argument flattened to words; `program` lays those words out."""
    work = [f"i64 %work{i}" for i in range(WORK_WORDS)]
    stored = parameters[2 + WORK_WORDS :]
    passed = ", ".join(["ptr %result", "ptr %error", *work, *(f"{kind} %word{i}" for i, kind in enumerate(stored))])
    return "\n".join(
        [
            f'declare i32 @"{name}"({", ".join(parameters)})',
            f"define i32 @{entry}(ptr %words, {', '.join(work)}) {{",
            "%result = alloca i64\n%error = alloca ptr",
            *(f"%at{i} = getelementptr i64, ptr %words, i64 {i}" for i in range(len(stored))),
            *(f"%word{i} = load {kind}, ptr %at{i}" for i, kind in enumerate(stored)),
            f'%status = call i32 @"{name}"({passed})',
            "ret i32 %status\n}",
        ]
    )
