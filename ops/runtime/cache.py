"""Compiled kernels, kept on disk under a hash of everything that goes into them.

numba's own cache misses edits to a callee in another file, and needs numba imported to load. This one holds plain
object files, each written whole by a rename, so parallel jobs can share it.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import linecache
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from platformdirs import user_cache_path

from ops.base.atomic import replacing
from ops.base.errors import RunError
from ops.runtime import cpu, parallel_compile

Kernel = Callable[..., None]
Specialisation = tuple[Kernel, tuple[str, ...]]
BACKEND = ("cpu.py", "lanes.py", "lowering.py", "tile.py", "sparse_row.py", "amx.py", "frontend.py", "compiler.py")
DIGEST_BYTES = 32

_lock = threading.RLock()
_listener: Callable[[str], None] | None = None
_seconds = 0.0
_expected: dict[Specialisation, int] = {}  # with the threads that its user has


def set_compile_listener(listener: Callable[[str], None] | None) -> None:
    """Have `listener` told what is about to be compiled."""
    global _listener
    _listener = listener


def compile_seconds() -> float:
    """The time that this process has spent compiling and loading kernels."""
    return _seconds


def cache_folder() -> Path:
    return Path(os.environ.get("TREADLE_CACHE") or user_cache_path("treadle")) / "kernels"


def expect(kernel: Kernel, kinds: tuple[str, ...], threads: int) -> None:
    """Say that a kernel will soon be wanted, so that it is compiled along with the next one that is missing."""
    _expected.update(dict.fromkeys([(kernel, kinds), *_shared_helpers(kernel)], threads))


@functools.cache
def entry_address(kernel: Kernel, kinds: tuple[str, ...]) -> int:
    """Where the kernel's code for these argument types is, after loading or compiling it."""
    global _seconds
    with _lock:
        began = time.perf_counter() - _seconds
        entry, path = _names(kernel, kinds)
        if not (address := _engine().get_function_address(entry)):
            if (code := _read(path)) is None:
                expect(kernel, kinds, _expected.get((kernel, kinds), 1))
                _compile_expected()
                code = _read(path) or _compile(kernel, kinds)
            for helper in _shared_helpers(kernel):
                entry_address(*helper)
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            address = _engine().get_function_address(entry)
        _expected.pop((kernel, kinds), None)
        _seconds = time.perf_counter() - began
    return int(address)


def help_compile(folder: str) -> None:
    """Compile jobs from a folder, as a helper process of `parallel_compile`."""
    for module, name, source, kinds in parallel_compile.take_jobs(folder):
        kernel = generated_kernel(name, source) if source else getattr(importlib.import_module(module), name)
        _compile(kernel, tuple(kinds))


def _compile_expected() -> None:
    expected = dict(_expected)
    _expected.clear()
    missing = [each for each in expected if _read(_names(*each)[1]) is None]
    missing.sort(key=lambda each: (not hasattr(each[0], "kinds"), -len(each[0].__code__.co_code)))  # slow ones first
    if _listener is not None:
        _listener(
            ", ".join(kernel.__name__ for kernel, _ in missing) if len(missing) < 4 else f"{len(missing)} kernels"
        )

    jobs = [
        parallel_compile.CompileJob(each.__module__, each.__name__, getattr(each, "source", None), kinds)
        for each, kinds in missing
    ]
    with contextlib.suppress(OSError):  # with nowhere to write, each is compiled when it is wanted
        parallel_compile.compile_together(jobs, max(expected.values()), lambda index: _compile(*missing[index]))


@functools.cache
def _compile(kernel: Kernel, kinds: tuple[str, ...]) -> bytes:
    from ops.runtime.compiler import compile_object

    entry, path = _names(kernel, kinds)
    code = compile_object(kernel, kinds, entry)
    _write(path, hashlib.sha256(code).digest() + code)
    return code


def _names(kernel: Kernel, kinds: tuple[str, ...]) -> tuple[str, Path]:
    """Its symbol, and its file."""
    key = hashlib.sha256(repr((_backend(), _dependencies(kernel)[1], kinds)).encode()).hexdigest()[:32]
    return getattr(kernel, "symbol", f"kernel_{key}"), cache_folder() / f"{kernel.__name__}-{key}.bin"


@functools.cache
def generated_kernel(name: str, source: str) -> Kernel:
    """The function `name` of generated source, which is also saved so that a debugger can show it."""
    path = cache_folder() / f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:32]}.py"
    if not os.path.exists(path):  # `Path.exists` raises for a folder that can't be read
        _write(path, source.encode())
    # What runs is the text in memory: the file is only there to be read.
    linecache.cache[str(path)] = (len(source), None, source.splitlines(keepends=True), str(path))
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, str(path), "exec"), namespace)
    kernel: Kernel = namespace[name]
    kernel.source = source  # type: ignore[attr-defined]
    return kernel


@functools.cache
def _shared_helpers(kernel: Kernel) -> list[Specialisation]:
    return [(helper, helper.kinds) for helper in _dependencies(kernel)[0] if hasattr(helper, "kinds")]


def _dependencies(kernel: Kernel) -> tuple[list[Any], list[Any]]:
    """The helpers that a kernel calls at any depth, and all the code and constants that they consist of."""
    functions: list[Any] = [kernel]
    fingerprint: list[Any] = []
    for function in functions:
        code = function.__code__
        fingerprint.append((code.co_name, code.co_code, code.co_consts, code.co_names, function.__defaults__))
        fingerprint.append([getattr(function, mark, None) for mark in ("inline", "symbol", "kinds")])
        for name in code.co_names:
            value = function.__globals__.get(name)
            if hasattr(value, "inline") and value not in functions:
                functions.append(value)
            if isinstance(value, int | float | tuple):
                fingerprint.append((name, value))
            elif callable(value):
                fingerprint.append((name, getattr(value, "__qualname__", "")))
    return functions[1:], fingerprint


@functools.cache
def _backend() -> str:
    sources = [(Path(__file__).parent / name).read_bytes() for name in BACKEND]
    versions = [importlib.metadata.version(package) for package in ("numba", "llvmlite")]
    python = sys.implementation.cache_tag  # bytecode means something else in another version
    settings = (cpu.TRIPLE, cpu.NAME, cpu.FEATURES, cpu.BOUNDS_CHECK, python)
    return hashlib.sha256(repr((sources, versions, settings)).encode()).hexdigest()


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), cpu.target_machine())


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code = stored[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == stored[:DIGEST_BYTES] else None


def _write(path: Path, data: bytes) -> None:
    """A cache that can't be written only costs time."""
    with contextlib.suppress(RunError), replacing(path) as partial:
        partial.write_bytes(data)
