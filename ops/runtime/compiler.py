"""From a kernel's Python function to an object file, through numba."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.extending import register_jitable

from ops.runtime import amx, cpu, tile  # noqa: F401  (importing them registers the primitives)
from ops.runtime.lanes import Work

# With no reference counts and no Python errors, the code needs nothing from numba once it is compiled.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
OBJECTS_PER_COLLECTION = 100_000
WORK_WORDS = len(Work._fields)
_registered: set[Callable[..., Any]] = set()


def compile_object(kernel: Callable[..., Any], helpers: Sequence[Any], kinds: Sequence[str], entry: str) -> bytes:
    """Code whose one symbol is `int32 entry(words *arguments, *Work)`."""
    for helper in set(helpers) - _registered:
        register_jitable(forceinline=helper.inline, **OPTIONS)(helper)
        _registered.add(helper)
    signature = (types.NamedUniTuple(types.int64, WORK_WORDS, Work), *map(_numba_type, kinds))
    with _seldom_collecting():
        # With `forceinline`, its options match an inline helper's. numba compiles a callee anew for each set of them.
        dispatcher = numba.njit(signature, no_cpython_wrapper=True, forceinline=True, **OPTIONS)(kernel)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    function = module.get_function(dispatcher.overloads[signature].fndesc.llvm_func_name)
    wrapper = llvm.parse_assembly(_entry_source(entry, function.name, [str(a.type) for a in function.arguments]))
    wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
    module.link_in(wrapper)
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != entry and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    machine = cpu.target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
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


def _numba_type(kind: str) -> Any:
    name, _, dimensions = kind.partition(":")
    return types.Array(getattr(types, name), int(dimensions), "A") if dimensions else getattr(types, name)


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
