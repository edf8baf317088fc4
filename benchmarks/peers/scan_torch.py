"""Mamba's recurrence between two dense layers in PyTorch: as a loop over time, and as a parallel scan."""

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.peers.with_torch import parameters, stepper
from benchmarks.workloads import CHARACTERS, SCAN_EMBEDDING, SCAN_STATE


def advance(state, decay, dt, driven, b, c):
    state = torch.exp(dt[..., None] * decay) * state + driven[..., None] * b[:, None]
    return state, (state * c[:, None]).sum(2)


def looped(state, decay, *sequences, advance=advance):
    outputs = []
    for inputs in zip(*sequences, strict=True):
        state, output = advance(state, decay, *inputs)
        outputs.append(output)
    return state, torch.stack(outputs)


def sweep(a, b):
    """Brent and Kung's scan, in place: b[t] becomes a[t] * b[t - 1] + b[t], in twice log2(steps) rounds."""
    if len(a) > 1:
        pairs = len(a) // 2 * 2
        b[1::2].addcmul_(a[1::2], b[:pairs:2])
        a[1::2].mul_(a[:pairs:2])
        sweep(a[1::2], b[1::2])
        b[2::2].addcmul_(a[2::2], b[1:-1:2])
    return b


class LinearScan(torch.autograd.Function):
    """Its gradient is the same scan in reverse, so autograd keeps none of the rounds."""

    @staticmethod
    def forward(context, a, b):
        states = sweep(a.clone(), b.clone())
        context.save_for_backward(a, states)
        return states

    @staticmethod
    def backward(context, gradient):
        a, states = context.saved_tensors
        d_b = sweep(a[-torch.arange(len(a))], gradient.flip(0)).flip(0)
        d_a = torch.zeros_like(a)
        torch.mul(d_b[1:], states[:-1], out=d_a[1:])
        return d_a, d_b


def in_parallel(state, decay, dt, driven, b, c):
    kept, added = torch.exp(dt[..., None] * decay), driven[..., None] * b[:, :, None]
    added[0] += kept[0] * state
    states = LinearScan.apply(kept, added)
    return states[-1], (states @ c[..., None])[..., 0]


def training_step(scan, workload):
    channels, lanes = workload.size, workload.batch
    embed, grow = nn.Embedding(CHARACTERS, SCAN_EMBEDDING), nn.Linear(SCAN_EMBEDDING, channels)
    select, head = nn.Linear(channels, channels + 2 * SCAN_STATE), nn.Linear(channels, CHARACTERS)
    rates = nn.Parameter(torch.arange(1.0, SCAN_STATE + 1).log().repeat(channels, 1))
    weights, state = [*parameters(embed, grow, select, head), rates], torch.zeros(lanes, channels, SCAN_STATE)

    def loss_of(batch):
        nonlocal state
        ids, following = map(torch.from_numpy, batch)
        u = F.silu(grow(embed(ids)))
        dt, b, c = select(u).split([channels, SCAN_STATE, SCAN_STATE], 2)
        dt = F.softplus(dt - 3)
        state, outputs = scan(state.detach(), -rates.exp(), dt, dt * u, b, c)
        return F.cross_entropy(head(outputs + u).flatten(0, 1), following.flatten())

    return stepper(loss_of, [torch.optim.Adam(weights, 2e-3, fused=True)], weights)


def plain(workload, data):
    return training_step(looped, workload)


def tuned(workload, data):
    compiled = torch.compile(advance)
    return training_step(lambda *arguments: looped(*arguments, advance=compiled), workload)


def parallel(workload, data):
    return training_step(in_parallel, workload)
