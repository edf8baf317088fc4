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


class Hold(torch.autograd.Function):
    """Finds a weight's gradient in one multiply, from all that the steps have left in `held`."""

    @staticmethod
    def forward(context, weight, bias, held):
        context.held = held
        return torch.zeros(())

    @staticmethod
    def backward(context, _):
        inputs, gradients = map(torch.cat, zip(*context.held))
        return inputs.T @ gradients, gradients.sum(0), None


class HeldProduct(torch.autograd.Function):
    @staticmethod
    def forward(context, order, x, weight, transposed, bias, held):
        context.x, context.transposed, context.held = x.detach(), transposed, held
        return torch.addmm(bias, x, weight)

    @staticmethod
    def backward(context, gradient):
        context.held.append((context.x, gradient))
        return torch.zeros(()), gradient @ context.transposed, None, None, None, None


def held_linear(weight, bias):
    order = Hold.apply(weight.T, bias, held := [])
    fixed = weight.detach().T.contiguous(), weight.detach(), bias.detach(), held
    return lambda x: HeldProduct.apply(order, x, *fixed)


def plain_linear(weight, bias):
    return lambda x: F.linear(x, weight, bias)


def tracker_states(gates, c):
    i, f, u, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * u.tanh()
    return o.sigmoid() * c.tanh(), c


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
    def __init__(self, linear=plain_linear):
        super().__init__()
        self.leaf = nn.Linear(w.TREE_EMBEDDING, 3 * w.TREE_SIZE)
        self.tracker = nn.Linear(3 * w.TREE_SIZE + w.TRACKER_SIZE, 4 * w.TRACKER_SIZE)
        self.branch = nn.Linear(2 * w.TREE_SIZE, 5 * w.TREE_SIZE)
        self.fed = nn.Linear(w.TRACKER_SIZE, 4 * w.TREE_SIZE, bias=False)  # the two forget gates share their part
        self.labels, self.moves = nn.Linear(w.TREE_SIZE, w.SENTIMENTS), nn.Linear(w.TRACKER_SIZE, 2)
        self.linear = linear

    def forward(self, vectors, index, steps, moves, labels):
        """The loss. `vectors` are those of the distinct words."""
        size, buffers = w.TREE_SIZE, torch.zeros(4, len(labels) + 1, w.TREE_SIZE)  # h, c, and their gradients
        h, c = (each.index_select(0, index) for each in leaf_states(self.leaf(vectors)))
        order, first = Write.apply(torch.zeros(()), h, c, buffers, 1), 1 + len(h)
        fed = torch.cat([self.fed.weight[: 3 * size], self.fed.weight[2 * size :]])
        compose = self.linear(torch.cat([self.branch.weight, fed], 1), self.branch.bias)  # a step is one multiply
        track = self.linear(self.tracker.weight, self.tracker.bias)
        nodes, tracked, state = [h], [], [torch.zeros(len(steps[0][0]) // 3, w.TRACKER_SIZE)] * 2
        for reads, reducing, children in steps:
            seen = Read.apply(order, buffers[0], buffers[2], reads).view(-1, 3 * size)
            if len(seen) < len(state[0]):
                state = [part[: len(seen)] for part in state]
            state = tracker_states(track(torch.cat([seen, state[0]], 1)), state[1])
            tracked.append(state[0])
            if len(reducing):
                below_h, below_c = (Read.apply(order, buffers[n], buffers[n + 2], children) for n in (0, 1))
                joined = torch.cat([below_h.view(-1, 2 * size), state[0].index_select(0, reducing)], 1)
                h, c = branch_states(compose(joined), below_c.view(-1, 2, size))
                order, first = Write.apply(order, h, c, buffers, first), first + len(h)
                nodes.append(h)
        parse = F.cross_entropy(self.moves(torch.cat(tracked)), moves)
        return F.cross_entropy(self.labels(torch.cat(nodes)), labels) + parse


def plain(workload, data, linear=plain_linear):
    words, model = RowAdagrad(nn.Embedding(data.vocabulary, w.TREE_EMBEDDING)), Model(linear)
    data.batches = list(map(prepared, data.batches))
    return stepper(lambda batch: model(words.rows(batch[0]), *batch[1:]), [words, fused_adagrad(model)])


def tuned(workload, data):
    """Weights' gradients wait until after the steps. `torch.compile` on the cells' equations made it slower."""
    return plain(workload, data, held_linear)
