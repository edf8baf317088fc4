import os

import pytest

from runner.base.process import cores
from runner.base.process.cores import default_threads, quotas


def test_cpu_quotas_of_a_control_group_and_its_ancestors(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/cpu.max").write_text("max 100000\n")
    assert quotas(tmp_path, "0::/a/b\n") == []
    (tmp_path / "a/cpu.max").write_text("350000 100000\n")
    assert quotas(tmp_path, "0::/a/b\n") == [3]


@pytest.mark.parametrize("mount", ["cpu", "cpu,cpuacct"])
@pytest.mark.parametrize("limited", ["", "jobs", "jobs/7"])
def test_a_quota_of_version_1_is_found_at_any_depth(tmp_path, mount, limited):
    for group in ("", "jobs", "jobs/7"):
        (tmp_path / mount / group).mkdir(exist_ok=True)
        (tmp_path / mount / group / "cpu.cfs_quota_us").write_text("250000\n" if group == limited else "-1\n")
        (tmp_path / mount / group / "cpu.cfs_period_us").write_text("100000\n")
    assert quotas(tmp_path, "5:cpuset:/other\n4:cpu,cpuacct:/jobs/7\n0::/\n") == [2]


def test_jobs_share_the_cores_that_slurm_grants(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "12")
    assert [default_threads(jobs) for jobs in (1, 2, 5, 20)] == [8, 6, 2, 1]
