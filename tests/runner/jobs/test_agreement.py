import pytest

from ops.base.ranks import Ranks
from runner.config.raw import RawConfig
from runner.config.stored import STORED
from runner.jobs.agreement import divide_cores


class Twins(Ranks):
    """Two ranks on the same cores."""

    count = 2

    def gather_bytes(self, own):
        return [own, own]


@pytest.mark.parametrize(
    ("threads", "origin", "slurm", "expected"),
    [
        (None, None, False, 3),
        (None, None, True, 6),  # Slurm's count is for each task already
        (8, "override threads=8", False, 8),
        (6, f"{STORED} out", False, 3),
        (2, f"{STORED} out", False, 2),
    ],
)
def test_ranks_divide_the_cores_unless_the_user_chose(monkeypatch, threads, origin, slurm, expected):
    monkeypatch.setattr("runner.base.process.cores.usable_cores", lambda: 6)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    if slurm:
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    raw = RawConfig({"threads": threads}, {"threads": origin}) if threads else RawConfig({})
    divide_cores(raw, Twins())
    assert raw.get("threads") == expected
