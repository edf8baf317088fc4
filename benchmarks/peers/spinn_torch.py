"""SPINN in PyTorch, batched, with a thin stack (Bowman et al. 2016).

Each node's state is written once to one buffer, and the stacks are pointers into it, which are worked out beforehand.
A step composes only the sentences that reduce, and a sentence leaves the batch when it ends.
"""

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks import workloads as w
from benchmarks.peers.with_torch import branch_states, leaf_states, stepper
from benchmarks.peers.with_torch_tuned import RowAdagrad, fused_adagrad


class Read(torch.autograd.Function):
    """`order` ties it to the writes before it, so that their gradients wait for its own."""

    @staticmethod
    def forward(context, order, values, gradients, rows):
        context.gradients, context.rows = gradients, rows
        return values.index_select(0, rows)

    @staticmethod
    def backward(context, gradient):
        context.gradients.index_add_(0, context.rows, gradient)
        return torch.zeros(()), None, None, None


class Write(torch.autograd.Function):
    @staticmethod
    def forward(context, order, h, c, buffers, first):
        rows = slice(first, first + len(h))
        buffers[0, rows], buffers[1, rows], context.gradients = h, c, buffers[2:, rows]
        return torch.zeros(())

    @staticmethod
    def backward(context, order):
        return order, *context.gradients, None, None


def post_order(tree):
    return [node for child in tree.children for node in post_order(child)] + [tree]


def prepared(trees):
    """Row 0 is zeros. The leaves follow, and then the branches as they are made."""
    orders = sorted(map(post_order, trees), key=len, reverse=True)
    leaves = [node for order in orders for node in order if not node.children]
    rows = {node: row for row, node in enumerate(leaves, 1)}
    buffers = [[0, *(rows[node] for node in reversed(order) if not node.children)] for order in orders]
    stacks, steps, moves = [[0, 0] for _ in orders], [], []
    for step in range(len(orders[0])):
        reads, reducing, children = [], [], []
        for lane, (order, buffer, stack) in enumerate(zip(orders, buffers, stacks)):
            if step < len(order):
                reads += [buffer[-1], stack[-1], stack[-2]]
                moves.append(int(bool(order[step].children)))
                if moves[-1]:
                    reducing.append(lane)
                    children += stack[-2:]
                    rows[order[step]] = len(rows) + 1
                    stack[-2:] = [len(rows)]
                else:
                    stack.append(buffer.pop())
        steps.append([torch.tensor(each, dtype=torch.long) for each in (reads, reducing, children)])
    words = torch.tensor([node.word for node in leaves]).unique(return_inverse=True)
    return *words, steps, torch.tensor(moves), torch.tensor([node.label for node in rows])


class Model(nn.Module):
    def __init__(self, compiled=False):
        super().__init__()
        self.leaf, self.tracker = (
            nn.Linear(w.TREE_EMBEDDING, 3 * w.TREE_SIZE),
            nn.LSTMCell(3 * w.TREE_SIZE, w.TRACKER_SIZE),
        )
        self.branch = nn.Linear(2 * w.TREE_SIZE + w.TRACKER_SIZE, 5 * w.TREE_SIZE)
        self.labels, self.moves = nn.Linear(w.TREE_SIZE, w.SENTIMENTS), nn.Linear(w.TRACKER_SIZE, 2)
        self.branch_states = torch.compile(branch_states, dynamic=True) if compiled else branch_states

    def forward(self, vectors, index, steps, moves, labels):
        """The loss. `vectors` are those of the distinct words."""
        size, buffers = w.TREE_SIZE, torch.zeros(4, len(labels) + 1, w.TREE_SIZE)  # h, c, and their gradients
        h, c = (each.index_select(0, index) for each in leaf_states(self.leaf(vectors)))
        order, first = Write.apply(torch.zeros(()), h, c, buffers, 1), 1 + len(h)
        nodes, tracked, state = [h], [], None
        for reads, reducing, children in steps:
            seen = Read.apply(order, buffers[0], buffers[2], reads).view(-1, 3 * size)
            if state and len(seen) < len(state[0]):
                state = tuple(part[: len(seen)] for part in state)
            state = self.tracker(seen, state)
            tracked.append(state[0])
            if len(reducing):
                below_h, below_c = (Read.apply(order, buffers[n], buffers[n + 2], children) for n in (0, 1))
                gates = self.branch(torch.cat([below_h.view(-1, 2 * size), state[0].index_select(0, reducing)], 1))
                h, c = self.branch_states(gates, below_c.view(-1, 2, size))
                order, first = Write.apply(order, h, c, buffers, first), first + len(h)
                nodes.append(h)
        parse = F.cross_entropy(self.moves(torch.cat(tracked)), moves)
        return F.cross_entropy(self.labels(torch.cat(nodes)), labels) + parse


def plain(workload, data, compiled=False):
    words, model = RowAdagrad(nn.Embedding(data.vocabulary, w.TREE_EMBEDDING)), Model(compiled)
    data.batches = list(map(prepared, data.batches))
    return stepper(lambda batch: model(words.rows(batch[0]), *batch[1:]), [words, fused_adagrad(model)])


def tuned(workload, data):
    return plain(workload, data, compiled=True)
