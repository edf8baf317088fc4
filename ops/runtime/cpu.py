"""The processor that kernels are compiled for, and the sizes that follow from it."""

import ctypes
import functools
import os
import sys

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

TRIPLE: str = llvm.get_process_triple()
X86 = TRIPLE.startswith("x86_64")
ARM = TRIPLE.startswith(("aarch64", "arm64"))


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # Some systems don't tell; the CPU's name then implies its features.
        return ""


def _flag(name: str) -> bool:
    return os.environ.get(name, "0") not in ("", "0")


# numba's own switches apply, so that one machine can test the code of another.
NAME: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", "" if NAME == "generic" else _host_features())
BOUNDS_CHECK = _flag("NUMBA_BOUNDSCHECK")
INTERPRET = _flag("NUMBA_DISABLE_JIT")

_features = set(FEATURES.split(","))
LANES = 16 if "+avx512f" in _features else 8 if "+avx2" in _features else 4
BFLOAT16 = "+avx512bf16" in _features and LANES == 16
WORD_VECTORS = "+avx512bw" in _features if LANES == 16 else X86  # 16-bit integer instructions, at the full width
VNNI = "+avx512vnni" in _features if LANES == 16 else LANES == 8 and "+avxvnni" in _features

CACHE_LINE = 64  # bytes

# A tile's sums, one row of B and a broadcast fill the registers: 32 with AVX-512 or NEON, else 16.
TILE_ROWS = 6
TILE_VECTORS = 4 if LANES == 16 or ARM else 2
SPARSE_VECTORS = 8 if LANES == 16 else 10  # 64 rows of them fit the first-level cache


def target_machine() -> llvm.TargetMachine:
    relocation = "static" if X86 else "default"
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=NAME, features=FEATURES, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


@functools.cache
def has_matrix_unit() -> bool:
    """Whether this process may use Intel's AMX. Linux wants to be asked first, since its state is large."""
    if not (BFLOAT16 and "+amx-bf16" in _features and sys.platform == "linux"):
        return False
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    return bool(ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) == 0)


def gains_from_bfloat16() -> bool:
    """Return whether bfloat16 multiplies beat float32. Intel's vector units are no faster at them, but AMD's are."""
    is_amd = "+sse4a" in _features
    return BFLOAT16 and (is_amd or has_matrix_unit())
