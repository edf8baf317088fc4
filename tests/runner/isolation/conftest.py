from pathlib import Path

import pytest
import yaml

from ops.layers import OPS

WORDS = ["good fine day", "bad", "a very bad day indeed", "fine", "so good", "not fine at all"]


@pytest.fixture
def faulty_plugin():
    """The override that loads the faulty ops, which other tests must not find registered afterwards."""
    before = dict(OPS)
    yield f"plugins=[{Path(__file__).with_name('faulty_ops.py')}]"
    OPS.clear()
    OPS.update(before)


@pytest.fixture
def classifier(tmp_path):
    """Gives the arguments for a small text classifier, with `middle` as the node between its embedding and pool."""

    def write(**middle):
        lines = [f"{text},{'no' if number % 2 else 'yes'}\n" for number, text in enumerate(WORDS * 4)]
        (tmp_path / "reviews.csv").write_text("text,label\n" + "".join(lines))
        nodes = {
            "embed": {"op": "embedding", "input": "text", "size": 4},
            "middle": {"input": "embed", **middle},
            "mean": {"op": "pool", "input": "middle", "mode": "mean"},
            "logits": {"op": "dense", "input": "mean", "size": "label.classes"},
            "loss": {"op": "cross_entropy", "input": "logits", "target": "label"},
        }
        (tmp_path / "conf/model").mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf/model/mine.yaml").write_text(yaml.safe_dump({"nodes": nodes}))
        data = ["data=table", "data.train=reviews.csv", "data.text=text", "data.label=label"]
        return ["model=mine", *data, "batching=padded", "batching.size=4", "threads=1", "tracking.enabled=false"]

    return write
