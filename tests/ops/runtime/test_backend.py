"""The cache, and the switches that need a process of their own."""

import os
import platform
import subprocess
import sys

import pytest

from tests.conftest import ROOT

HELPER = "from ops.runtime.lanes import inline\nFACTOR = {}\n@inline\ndef scaled(x):\n    return x * FACTOR + {}\n"
SCRIPT = """
import sys, numpy as np
from helper import scaled
from ops.runtime.program import run_once
def kernel(work, out):
    out[0] = scaled(10)
out = np.zeros(1, np.int64)
run_once(kernel, 1, out)
print(out[0], "numba" in sys.modules)
"""
SOME = [
    "tests/ops/layers/test_references.py",
    "tests/ops/kernels/test_int8.py",
    "-k",
    "fan_out and 2 or exactly or gaps",
]


def python(*arguments, **env):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | env
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True, timeout=900)


def test_the_cache_is_never_stale_and_survives_damage(tmp_path):
    def result(factor, term):
        (tmp_path / "helper.py").write_text(HELPER.format(factor, term))
        return python("-c", SCRIPT, PYTHONPATH=str(tmp_path), TREADLE_CACHE=str(tmp_path)).stdout.split()

    assert [result(2, 0), result(2, 0)] == [["20", "True"], ["20", "False"]]
    assert [result(3, 0)[0], result(3, 1)[0]] == ["30", "31"]  # a constant, then a callee, in another file
    for path in tmp_path.glob("kernels/*.bin"):
        path.write_bytes(path.read_bytes()[:-40])
    assert result(2, 0) == ["20", "True"]


def test_other_processes_compile_their_share_of_the_kernels(tmp_path):
    script = """
import numpy as np
from ops.runtime import cache, program
out, source = np.zeros(12, np.int64), "def kernel(work, out):\\n    out[{0}] = {0} * {0}\\n"
kernels = [cache.generated_kernel("kernel", source.format(n)) for n in range(12)]
program.Program([program.Call(kernel, program.span(1), [out], 0) for kernel in kernels], 2).run()
print(out.sum(), cache._compile.cache_info().misses < 14)
"""
    assert python("-c", script, TREADLE_CACHE=str(tmp_path)).stdout.split() == ["506", "True"]


SHARING = """
import sys, numpy as np
from numba import njit
from ops.runtime import buffers, program
from ops.runtime.lanes import inline, shared
@shared()
def count(out: np.ndarray, by: int) -> None:
    out[0, 0] += by
twice = inline(lambda out: count(out, 2))
def first(work, out):
    count(out, 1)
def second(work, out):
    twice(out)
floats, integers = buffers.matrix(1, 1), np.zeros((1, 1), np.int64)
for kernel, out in [(first, floats), (second, floats), (second, integers)]:
    program.run_once(kernel, 1, out)
print(floats.item(), integers.item(), "numba.np.linalg" in sys.modules, njit(lambda x: min(np.sum(x), 9))(np.ones(4)))
"""


def test_a_shared_helper_is_compiled_once_and_numbas_own_compiler_is_left_alone(tmp_path):
    for cache in (tmp_path, tmp_path, os.devnull):
        assert python("-c", SHARING, TREADLE_CACHE=str(cache)).stdout.split() == ["3.0", "2", "False", "4.0"]
    assert len(list(tmp_path.glob("kernels/count-*.bin"))) == 1


def test_the_cache_follows_a_shared_helper_that_moves_or_takes_other_kinds(tmp_path):
    helper = (
        "from ops.runtime.lanes import shared\n@shared({})\ndef put(out: None, x: int) -> None:\n    out[0, 0] = x\n"
    )
    script = "from ops.runtime import buffers, program\nfrom {} import put\ndef kernel(work, out):\n    put(out, 1.5)\n"
    script += "program.run_once(kernel, 1, out := buffers.matrix(1, 1))\nprint(out.item())"
    for module, kinds in [("here", "x='float64'"), ("here", ""), ("there", "x='float64'")]:
        (tmp_path / f"{module}.py").write_text(helper.format(kinds))
        done = python("-c", script.format(module), PYTHONPATH=str(tmp_path), TREADLE_CACHE=str(tmp_path))
        assert done.stdout.split() == ["1.5"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
        {"NUMBA_DISABLE_JIT": "1"},
    ],
    ids=["four lanes", "eight lanes", "interpreted"],
)
def test_other_targets(env):
    from ops.runtime import cpu

    if "+avx2" in env.get("NUMBA_CPU_FEATURES", "") and "+avx2" not in cpu.FEATURES:
        pytest.skip(f"this {platform.machine()} processor can't run AVX2")
    done = python("-m", "pytest", "-q", *SOME, **env)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_ops_and_fuzzed_batches_stay_in_bounds():
    files = [
        "tests/ops/layers/test_references.py",
        "tests/ops/network/test_network.py",
        "tests/ops/kernels/test_matmul.py",
        "tests/ops/layers/test_shortcuts.py",
        "tests/ops/kernels/test_sparse.py",
        "tests/ops/kernels/test_int8.py",
        "tests/ops/network/test_packing.py",
    ]
    files.append("tests/ops/layers/test_attention.py")
    done = python("-m", "pytest", "-q", *files, "-k", "not packed", NUMBA_BOUNDSCHECK="1")
    assert done.returncode == 0, done.stdout


def test_the_bounds_check_catches_a_stray_row():
    script = (
        "from ops.kernels import rows\nfrom ops.runtime import buffers, program\n"
        "program.Program([program.Call(rows.fill_zero, program.span(3), [buffers.matrix(2, 5)], 0)], 1).run()"
    )
    assert "the kernel fill_zero went out of bounds" in python("-c", script, NUMBA_BOUNDSCHECK="1").stderr
