import pytest

from ops.runtime import buffers


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": 1000}),
        ("0::/slurm/job/step\n", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 1000}),
        ("3:cpu:/other\n2:memory:/job\n", {"memory/job/memory.limit_in_bytes": 1000, "other/memory.max": 1}),
    ],
)
def test_the_limit_of_any_group_above_the_process_counts(tmp_path, membership, files):
    for name, content in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}".strip() + "\n")
    assert list(buffers._group_limits(tmp_path / "cgroup", tmp_path)) == [1000]
