import os

from runner.base import cores
from runner.base.cores import default_threads, quotas


def test_cpu_quotas_of_a_control_group_and_its_ancestors(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/cpu.max").write_text("max 100000\n")
    assert quotas(tmp_path, "a/b") == []
    (tmp_path / "a/cpu.max").write_text("350000 100000\n")
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text("50000\n")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    assert quotas(tmp_path, "a/b") == [3, 1]


def test_jobs_share_the_cores_that_slurm_grants(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "12")
    assert [default_threads(jobs) for jobs in (1, 2, 5, 20)] == [8, 6, 2, 1]
