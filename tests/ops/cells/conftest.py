import pytest

from ops.cells import sequences
from ops.runtime import cpu


@pytest.fixture
def uncompiled(monkeypatch):
    """Kernels, generated ones too, run as NumPy: slow for each row, but many cells cost no compiling."""
    monkeypatch.setattr(cpu, "INTERPRET", True)


@pytest.fixture
def forbid_scans(monkeypatch):
    return lambda: monkeypatch.setattr(sequences, "compile_scan", lambda use: None)
