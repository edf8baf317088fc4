"""Reading, writing and replaying isolation configs."""

import dataclasses

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape
from runner.base.paths import SHIPPED
from runner.graph.build import build_graph
from runner.isolation.capture import write_configs
from runner.isolation.checks import check
from runner.isolation.reading import load_case
from runner.isolation.writing import write_case

TREES = "node: n\nop: recursion\noptions: {cell: treelstm, size: 2}\ninputs: {x: {level: t, dims: [2]}}\nlevels:\n"
TANH = "node: n\nop: tanh\n"
X = "inputs: {x: {values: [[1, 2]]}}\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (TANH + X + "version: 3", 4, "Upgrade Treadle"),
        (TANH + X + "expectd: 1", 4, "Did you mean 'expected'?"),
        (TANH + X + "expected: [[1, 2, 3]]", 4, "needs [1, 2]"),
        (TANH + X + "weights: {w: 1}", 4, "no weight 'w'"),
        (TANH + X + "options: {width: 1}", 4, "no option 'width'"),
        (TANH + X + "arrays: gone.safetensors", 4, "beside this config"),
        (TANH + X + "arrays: bad.yaml", 4, "not a safetensors file"),
        (TANH + X + "tolerance: {value: -1}", 4, "negative"),
        ("node: n\nop: tahn\n" + X, 2, "Did you mean 'tanh'?"),
        ("node: n\nop: mine\nrequires: my_ops.py\n" + X, 2, "plugins=[my_ops.py]"),
        (TANH + "inputs: {x: {values: [[1, 2], [3]]}}", 3, "equal length"),
        (TANH + "inputs: {x: {values: 3}}", 3, "an entry for each row"),
        (TANH + "inputs: {x: {}}", 3, "needs `classes`"),
        (TANH + "inputs: {x: {dims: [9999999999]}}", 3, "Make it smaller"),
        (TANH + "inputs: {x: {level: words, dims: [2]}}", 3, "no level 'words'"),
        (TANH + "inputs: {x: {level: w, values: [1, 2]}}\nlevels: {w: {}}", 4, "needs `lengths`"),
        (TANH + "inputs: {x: {level: w, values: [1, 2]}}\nlevels: {w: {lengths: [3]}}", 3, "needs [3, 1]"),
        ("node: n\nop: embedding\noptions: {size: 2}\ninputs: {x: {classes: 2, values: [2]}}", 4, "from 0 to 1"),
        (TREES + "  t: {parents: [[1, 0, -1]]}", 6, "one root"),
        (TREES + "  t: {parents: [[7, -1]]}", 6, "one root"),
        (TREES + "  t: {parents: [[-1, 0, 0, 0]]}", 6, "the cell is binary"),
        (TREES + "  w: {lengths: [3]}\n  t: {leaves: w, parents: [[-1, 0, 0]]}", 7, "[2] leaves"),
        ("[1, 2]", 1, "a mapping"),
        ("", 1, "node is missing"),
    ],
)
def test_a_bad_config_is_refused_with_its_line(tmp_path, text, line, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError) as caught:
        load_case(tmp_path / "bad.yaml")
    assert f"bad.yaml:{line}: " in caught.value.message and message in caught.value.message


@pytest.mark.parametrize("name", ["treelstm", "pool_max", "cross_entropy", "conv2d"])
@pytest.mark.parametrize("path", ["encoder.0.rnn", "../<a> '1e3'", "1e3"])
def test_a_written_case_reads_back_the_same(tmp_path, name, path):
    case = load_case(SHIPPED / f"conf/isolation/{name}.yaml")
    case = dataclasses.replace(case, node=dataclasses.replace(case.node, path=path))
    file = write_case(case, tmp_path)
    again = load_case(file, seed=1)
    assert (file.parent, again.node.path, again.shapes) == (tmp_path, path, case.shapes)
    np.testing.assert_array_equal(again.reference(*again.float64()), case.reference(*case.float64()))


def test_configs_stay_small_beside_a_large_table_and_long_sequences(tmp_path):
    nodes = {"embed": {"op": "embedding", "input": "words", "size": 50}}
    graph = build_graph({"nodes": nodes}, {"words": Shape(Level("words", EXAMPLE), (), 100_000)})
    weights = Weights.create(list(graph.nodes.values()), 0)
    ids = np.arange(99_999, 0, -50)
    batch = Batch({"words": ids}, {"example": Layout.flat(4), "words": Layout.packed([500] * 4)})
    write_configs(graph, weights, batch, tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 20_000
    case = load_case(tmp_path / "embed.yaml")
    np.testing.assert_array_equal(case.expected[:12], weights["embed.weight"].get()[ids[:12]])
    assert not check(case).failures
