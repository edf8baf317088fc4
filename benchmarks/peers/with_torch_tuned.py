"""PyTorch pushed further: `torch.compile`, no packed sequences, no repeated joining of states, fused Adagrad."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks import workloads as w
from benchmarks.peers import with_torch as plain


def gru_step(projected, state, recurrent, vectors):
    (x_r, x_z, x_n), (h_r, h_z, h_n) = projected.chunk(3, 1), (state[0] @ recurrent).chunk(3, 1)
    candidate = (x_n + (x_r + h_r).sigmoid() * (h_n + vectors[0])).tanh()
    return (torch.lerp(candidate, state[0], (x_z + h_z).sigmoid()),)


def char(workload, data):
    cell, gates, states = (gru_step, 3, 1) if workload.cell == "gru" else (plain.peephole_step, 4, 2)
    return plain.char(workload, data, plain.Stepped(torch.compile(cell), workload.size, gates, states))


def mlp(workload, data):
    return plain.classifier(plain.mlp_model(), torch.compile)


class RowAdagrad:
    """Looks up each distinct word once, and updates just those rows, with no sparse tensors."""

    def __init__(self, embed):
        self.table = embed.weight.detach()
        self.squares, self.param_groups = torch.zeros_like(self.table), [{"params": [self.table]}]

    def rows(self, distinct):
        self.distinct, self.vectors = distinct, self.table.index_select(0, distinct).requires_grad_()
        return self.vectors

    def zero_grad(self):
        pass

    def step(self):
        gradient = self.vectors.grad
        squares = self.squares.index_select(0, self.distinct).addcmul_(gradient, gradient)
        self.squares.index_copy_(0, self.distinct, squares)
        updated = self.vectors.detach().addcdiv_(gradient, squares.sqrt_().add_(1e-10), value=-0.05)
        self.table.index_copy_(0, self.distinct, updated)


def fused_adagrad(*modules):
    return torch.optim.Adagrad(plain.parameters(*modules), 0.05, fused=True)


def tagger(workload, data):
    """Each direction is a padded oneDNN call; the second reads each sentence reversed within its length."""
    words, head = RowAdagrad(nn.Embedding(data.vocabulary, w.TAGGER_SIZE)), nn.Linear(2 * w.TAGGER_SIZE, w.TAGS)
    rnns = [nn.LSTM(w.TAGGER_SIZE, w.TAGGER_SIZE) for _ in range(2)]

    def prepared(batch):
        distinct, index = np.unique(np.concatenate(batch)[:, 0], return_inverse=True)
        ways = []
        for direction in (1, -1):
            rows = np.concatenate([np.arange(len(s))[::direction] * len(batch) + lane for lane, s in enumerate(batch)])
            padded = np.zeros(len(batch[0]) * len(batch), np.int64)
            padded[rows] = index
            ways.append((torch.from_numpy(padded).view(-1, len(batch)), torch.from_numpy(rows)))
        return torch.from_numpy(distinct), ways, torch.from_numpy(np.concatenate(batch)[:, 1].copy())

    def loss_of(batch):
        distinct, ways, tags = batch
        table = words.rows(distinct)
        parts = [
            rnn(F.embedding(ids, table))[0].flatten(0, 1).index_select(0, rows) for rnn, (ids, rows) in zip(rnns, ways)
        ]
        return F.cross_entropy(head(torch.cat(parts, 1)), tags)

    data.batches = list(map(prepared, data.batches))
    return plain.stepper(loss_of, [words, fused_adagrad(*rnns, head)])


class TakeChildren(torch.autograd.Function):
    """Reads children from one shared buffer. `order` ties each level to the one before, so gradients come in turn."""

    @staticmethod
    def forward(context, order, buffers, rows):
        context.buffers, context.rows = buffers, rows
        return buffers[0].index_select(0, rows)

    @staticmethod
    def backward(context, gradient):
        context.buffers[1].index_copy_(0, context.rows, gradient)
        return torch.zeros(()), None, None


class PutStates(torch.autograd.Function):
    @staticmethod
    def forward(context, states, buffers, first):
        context.gradient = buffers[1][first : first + len(states)]
        buffers[0][first : first + len(states)] = states
        return torch.zeros(())

    @staticmethod
    def backward(context, _):
        return context.gradient, None, None


def tree(workload, data):
    """Leaves are computed once for each distinct word, and states are written once."""
    embed, leaf, branch, head = plain.tree_modules(data)
    words, size = RowAdagrad(embed), w.TREE_SIZE

    def prepared(trees):
        leaves, levels, labels = plain.tree_batch(trees)
        return *leaves.unique(return_inverse=True), levels, labels

    def loss_of(batch):
        distinct, index, levels, labels = batch
        buffers = torch.empty(len(labels), 2 * size), torch.zeros(len(labels), 2 * size)
        states = torch.cat(plain.leaf_states(leaf(words.rows(distinct))), 1).index_select(0, index)
        outputs, first = [states[:, :size]], 0
        for children in levels:
            order, first = PutStates.apply(states, buffers, first), first + len(states)
            below_h, below_c = TakeChildren.apply(order, buffers, children).view(-1, 2, 2, size).unbind(2)
            h, c = plain.branch_states(branch(below_h.flatten(1)), below_c)
            states = torch.cat([h, c], 1)
            outputs.append(h)
        return F.cross_entropy(head(torch.cat(outputs)), labels)

    data.batches = list(map(prepared, data.batches))
    return plain.stepper(loss_of, [words, fused_adagrad(leaf, branch, head)])


def transformer(workload, data):
    return plain.transformer(workload, data, torch.compile)
