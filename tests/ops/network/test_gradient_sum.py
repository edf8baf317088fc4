"""What is sent, and when. tests/runner/training/test_ranks.py has the sums themselves, through MPI."""

import numpy as np

from ops.base.ranks import Ranks
from ops.layers import OPS
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout, Shape
from ops.runtime.buffers import row_stride

ENTRIES, WIDTH = 5000, 512


class IdlePartner(Ranks):
    """The other rank adds nothing. It notes each message, and whether the backward pass had reached the table."""

    count = 2

    def __init__(self, table):
        self.table, self.sent = table, []

    def start_adding(self, values):
        self.sent.append((values, values.copy(), bool(self.table.touched_span[1])))


def test_buckets_leave_during_the_backward_pass_once_they_are_final_and_tables_as_rows():
    ids = Shape(EXAMPLE, (), ENTRIES)
    ops = [OPS["embedding"](size=WIDTH), *(OPS["dense"](size=WIDTH) for _ in range(3)), OPS["dense"](size=2)]
    nodes, source, shape = [], "ids", ids
    for number, op in enumerate(ops):
        nodes.append(Node(f"n{number}", op, (source,), (shape,), op.infer([shape])))
        source, shape = nodes[-1].path, nodes[-1].shape
    loss, shapes = OPS["cross_entropy"](), (shape, Shape(EXAMPLE, (), 2))
    nodes.append(Node("loss", loss, (source, "label"), shapes, loss.infer(shapes)))
    batch = Batch({"ids": np.array([4000, 7, 4000, 9]), "label": np.array([0, 1, 1, 0])}, {"example": Layout.flat(4)})
    weights, alone = Weights.create(nodes, 0), Weights.create(nodes, 0)
    ranks = IdlePartner(weights["n0.weight"])
    Network(nodes, weights, ranks=ranks).accumulate([batch], 0)
    Network(nodes, alone).accumulate([batch], 0)

    *buckets, (rows, _, _) = ranks.sent
    assert rows.shape == (3, row_stride(WIDTH)) and len(buckets) > 2
    assert not any(late for _, _, late in buckets[:2])
    for now, when_sent, _ in ranks.sent:
        assert when_sent.any() and np.array_equal(now, when_sent)
    for name, weight in weights.items():
        np.testing.assert_array_equal(weight.gradient(), alone[name].gradient())
