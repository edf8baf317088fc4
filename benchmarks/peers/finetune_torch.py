"""Fine-tuning a BERT with transformers, and fused AdamW."""

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoModel

from benchmarks.peers.with_torch import parameters, stepper
from benchmarks.workloads import PRETRAINED, SENTIMENTS


def plain(workload, data, compiled=False):
    encoder = AutoModel.from_pretrained(PRETRAINED, add_pooling_layer=False).train()
    head = nn.Linear(encoder.config.hidden_size, SENTIMENTS)
    states_of = torch.compile(encoder, dynamic=True) if compiled else encoder

    def loss(batch):
        ids, labels = map(torch.from_numpy, batch)
        real = ids > 0
        states = states_of(ids, attention_mask=real).last_hidden_state
        return F.cross_entropy(head((states * real[..., None]).sum(1) / real.sum(1, keepdim=True)), labels)

    weights = parameters(encoder, head)
    return stepper(loss, [torch.optim.AdamW(weights, 1e-4, fused=True)], weights, 1.0)


def tuned(workload, data):
    return plain(workload, data, compiled=True)
