"""From a kernel's Python function to LLVM's language, by those of numba's passes that a kernel needs.

`numba.njit` would load all its rules for NumPy, and optimise and assemble each helper both alone and in each caller,
which takes twice as long. So a kernel has only numbers, tuples, ranges, indexing, `math`, and the primitives.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import callconv, cgutils, compiler, cpu, funcdesc, ir_utils, lowering, ssa, typed_passes, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.targetconfig import ConfigStack
from numba.core.typing import arraydecl, builtins, mathdecl, templates  # noqa: F401  (these register their rules)
from numba.cpython import iterators, mathimpl, numbers, rangeobj, slicing, tupleobj  # noqa: F401
from numba.np import arrayobj  # noqa: F401

from ops.runtime.cpu import BOUNDS_CHECK


class Translation(NamedTuple):
    symbol: str
    result: Any  # its numba type
    modules: dict[str, str]  # by name, the code of the function and of the helpers that it calls


def numba_type(kind: str) -> Any:
    if kind == "range":
        return types.range_state64_type
    name, _, dimensions = kind.partition(":")
    return types.Array(getattr(types, name), int(dimensions), "A") if dimensions else getattr(types, name)


@functools.cache
@global_compiler_lock
def translate(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Translation:
    context, library = _target(), _Library({})
    with ConfigStack().enter(compiler.Flags()), context.push_code_library(library):
        code = ssa.reconstruct_ssa(compiler.run_frontend(function))
        code._definitions = ir_utils.build_definitions(code.blocks)
        typed = typed_passes.type_inference_stage(context.typing_context, context, code, arguments, None)
        code = typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)
        code._definitions = ir_utils.build_definitions(code.blocks)
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, *typed[:3], context.mangler, getattr(function, "inline", True), noalias=False, abi_tags=()
        )
        lowering.Lower(context, library, description, code).lower()
    return Translation(description.llvm_func_name, description.restype, library.modules)


class _Library(NamedTuple):
    """Stands in for numba's, and only keeps the text."""

    modules: dict[str, str]

    def create_ir_module(self, name: str) -> Any:
        return _target().create_module(name)

    def add_ir_module(self, module: Any) -> None:
        self.modules[module.name] = str(module)


def _function_type(function: Any, result: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            assert not keywords, f"a kernel must pass {function.__name__} its arguments by position"
            arguments = tuple(map(types.unliteral, arguments))
            return templates.signature(result(arguments), *arguments)

    _target().insert_func_defn([(lower, function, (types.VarArg(types.Any),))])
    return types.Function(Typing)


@functools.cache
def _helper_type(helper: Any) -> Any:
    def callee(arguments: tuple[Any, ...]) -> Translation:
        if hasattr(helper, "kinds") and arguments == tuple(map(numba_type, helper.kinds)):
            return Translation(helper.symbol, types.none, {})
        return translate(helper, arguments)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        symbol, result, modules = callee(call.args)
        context.active_code_library.modules.update(modules)
        calling = context.call_conv
        function = cgutils.get_or_insert_function(builder.module, calling.get_function_type(result, call.args), symbol)
        status, value = calling.call_function(builder, function, result, call.args, values)
        if BOUNDS_CHECK:  # nothing else fails
            with cgutils.if_unlikely(builder, status.is_error):
                calling.return_status_propagate(builder, status)
        return value

    return _function_type(helper, lambda arguments: callee(arguments).result, lower)


@functools.cache
def _extreme_type(extreme: Callable[..., Any]) -> Any:
    """`min` or `max`. As in Python, the first stays unless a later one beats it, which a NaN never does."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        kind = call.return_type
        test = templates.signature(types.boolean, kind, kind)
        beats = context.get_function(operator.lt if extreme is min else operator.gt, test)
        best, *others = (context.cast(builder, value, own, kind) for value, own in zip(values, call.args, strict=True))
        for other in others:
            best = builder.select(beats(builder, (other, best)), other, best)
        return best

    return _function_type(extreme, lambda arguments: _target().typing_context.unify_types(*arguments), lower)


@functools.cache
def _plain_rules() -> Any:
    """Not those that numba writes in Python, with `overload`: they would wake its own compiler."""

    def plain(*rules: Any) -> bool:
        return not any(hasattr(rule, "_overload_func") for rule in rules)

    kept = templates.Registry()
    for registry in (templates.builtin_registry, mathdecl.registry):
        kept.functions += filter(plain, registry.functions)
        kept.attributes += filter(plain, registry.attributes)
        kept.globals += [(value, kind) for value, kind in registry.globals if plain(*getattr(kind, "templates", ()))]
    return kept


class _Typing(typing.BaseContext):
    def refresh(self) -> None:
        self.install_registry(_plain_rules())

    def resolve_value_type(self, value: Any) -> Any:
        if value is min or value is max:
            return _extreme_type(value)
        if hasattr(value, "inline"):
            return _helper_type(value)
        # numba looks there only after it has made an error, slowly.
        return (callable(value) and self._get_global_type(value)) or super().resolve_value_type(value)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return owner.dtype if isinstance(owner, types.RangeType) else super().resolve_getattr(owner, name)


class _Target(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        self.install_registry(mathimpl.registry)

    def get_getattr(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, types.RangeType):
            return super().get_getattr(owner, name)
        return lambda _, builder, __, value, name: builder.extract_value(value, ("start", "stop", "step").index(name))

    def post_lowering(self, module: Any, library: Any) -> None:
        """With no reference counts, the code needs nothing of numba's linked in."""


@functools.cache
def _target() -> Any:
    context = _Target(_Typing())
    context.enable_boundscheck, context.error_model = BOUNDS_CHECK, callconv.create_error_model("numpy", context)
    context.refresh()
    return context
