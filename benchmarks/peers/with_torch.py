"""PyTorch as a careful user writes it: oneDNN's RNNs, fused Adam, sparse embeddings, trees batched by height."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks import workloads as w


def stepper(loss_of, optimizers, clipped=None, limit=5.0):
    def step(batch):
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        if clipped is not None:
            nn.utils.clip_grad_norm_(clipped, limit)
        for optimizer in optimizers:
            optimizer.step()
        return loss.item()

    return step


def parameters(*modules):
    return [parameter for module in modules for parameter in module.parameters()]


def adagrad(embed, *modules):
    return [torch.optim.Adagrad(parameters(embed, *modules), 0.05)]


def peephole_step(projected, state, recurrent, peep):
    h, c = state
    i, f, o, u = torch.addmm(projected, h, recurrent).chunk(4, 1)
    c = (f + peep[1] * c).sigmoid() * c + (i + peep[0] * c).sigmoid() * u.tanh()
    return (o + peep[2] * c).sigmoid() * c.tanh(), c


class Stepped(nn.Module):
    """A cell with no built-in kernel. Its input is projected once for each vocabulary entry."""

    def __init__(self, cell, size, gates, states):
        super().__init__()
        self.cell, self.size, self.states = cell, size, states
        self.project = nn.Linear(w.CHAR_EMBEDDING, gates * size)
        self.recurrent = nn.Parameter(torch.randn(size, gates * size) * size**-0.5)
        self.vectors = nn.Parameter(torch.zeros(3, size))

    def forward(self, table, ids, state):
        state, outputs = state or tuple(torch.zeros(ids.shape[1], self.size) for _ in range(self.states)), []
        for projected in F.embedding(ids, self.project(table)).unbind():
            state = self.cell(projected, state, self.recurrent, self.vectors)
            outputs.append(state[0])
        return torch.stack(outputs), state


def char(workload, data, rnn=None):
    if rnn is None and workload.cell == "peephole":
        rnn = Stepped(peephole_step, workload.size, 4, 2)
    rnn = rnn or getattr(nn, workload.cell.upper())(w.CHAR_EMBEDDING, workload.size)
    embed, head, state = nn.Embedding(w.CHARACTERS, w.CHAR_EMBEDDING), nn.Linear(workload.size, w.CHARACTERS), None

    def loss_of(batch):
        nonlocal state
        ids, following = map(torch.from_numpy, batch)
        hidden, last = rnn(embed.weight, ids, state) if isinstance(rnn, Stepped) else rnn(embed(ids), state)
        state = tuple(part.detach() for part in last) if isinstance(last, tuple) else last.detach()
        return F.cross_entropy(head(hidden).flatten(0, 1), following.flatten())

    trained = parameters(embed, rnn, head)
    return stepper(loss_of, [torch.optim.Adam(trained, 2e-3, fused=True)], trained)


def sample(workload, data):
    """One character at a time, by `LSTMCell`, which is faster here than `LSTM`."""
    embed, head = nn.Embedding(w.CHARACTERS, w.CHAR_EMBEDDING), nn.Linear(workload.size, w.CHARACTERS)
    cell = nn.LSTMCell(w.CHAR_EMBEDDING, workload.size)

    @torch.inference_mode()
    def step(batch):
        character, state = torch.zeros(1, dtype=torch.long), None
        for _ in range(batch[0].size):
            state = cell(embed(character), state)
            character = torch.multinomial(head(state[0])[0].softmax(0), 1)
        return 0.0

    return step


def tagger(workload, data):
    embed, head = nn.Embedding(data.vocabulary, w.TAGGER_SIZE, sparse=True), nn.Linear(2 * w.TAGGER_SIZE, w.TAGS)
    rnn = nn.LSTM(w.TAGGER_SIZE, w.TAGGER_SIZE, bidirectional=True)

    def loss_of(batch):
        if len(batch[0]) == len(batch[-1]):  # a rectangle takes the oneDNN path
            words, tags = torch.from_numpy(np.stack(batch, 1)).unbind(2)
            return F.cross_entropy(head(rnn(embed(words))[0]).flatten(0, 1), tags.flatten())
        packed = nn.utils.rnn.pack_sequence(list(map(torch.from_numpy, batch)))
        words, tags = packed.data.unbind(1)
        return F.cross_entropy(head(rnn(packed._replace(data=embed(words)))[0].data), tags)

    return stepper(loss_of, adagrad(embed, rnn, head))


def nodes_by_height(trees):
    nodes = list(trees)
    for node in nodes:
        nodes += node.children
    return [[node for node in nodes if node.height == height] for height in range(max(n.height for n in nodes) + 1)]


def tree_batch(trees):
    levels = nodes_by_height(trees)
    rows = {node: row for row, node in enumerate(node for level in levels for node in level)}
    children = [torch.tensor([rows[child] for node in level for child in node.children]) for level in levels[1:]]
    return torch.tensor([node.word for node in levels[0]]), children, torch.tensor([node.label for node in rows])


def tree_modules(data):
    embed, head = nn.Embedding(data.vocabulary, w.TREE_EMBEDDING, sparse=True), nn.Linear(w.TREE_SIZE, w.SENTIMENTS)
    return embed, nn.Linear(w.TREE_EMBEDDING, 3 * w.TREE_SIZE), nn.Linear(2 * w.TREE_SIZE, 5 * w.TREE_SIZE), head


def leaf_states(gates):
    i, o, u = gates.chunk(3, 1)
    c = i.sigmoid() * u.tanh()
    return o.sigmoid() * c.tanh(), c


def branch_states(gates, below):
    """`below` is the children's c, as [nodes, 2, size]."""
    squashed, u = gates.split([4 * w.TREE_SIZE, w.TREE_SIZE], 1)
    i, o, f = squashed.sigmoid().split([w.TREE_SIZE, w.TREE_SIZE, 2 * w.TREE_SIZE], 1)
    c = i * u.tanh() + (f.view(below.shape) * below).sum(1)
    return o * c.tanh(), c


def tree(workload, data):
    embed, leaf, branch, head = tree_modules(data)

    def loss_of(batch):
        words, levels, labels = batch
        h, c = leaf_states(leaf(embed(words)))
        for children in levels:
            gates = branch(h.index_select(0, children).view(-1, 2 * w.TREE_SIZE))
            new_h, new_c = branch_states(gates, c.index_select(0, children).view(-1, 2, w.TREE_SIZE))
            h, c = torch.cat([h, new_h]), torch.cat([c, new_c])
        return F.cross_entropy(head(h), labels)

    data.batches = list(map(tree_batch, data.batches))
    return stepper(loss_of, adagrad(embed, leaf, branch, head))


def classifier(model, wrap=lambda function: function):
    loss_of = wrap(lambda images, labels: F.cross_entropy(model(images), labels))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    return stepper(lambda batch: loss_of(*map(torch.from_numpy, batch)), [optimizer])


def mlp_model():
    layers = [layer for pair in zip(w.MLP_SIZES, w.MLP_SIZES[1:]) for layer in (nn.Linear(*pair), nn.Sigmoid())]
    return nn.Sequential(*layers[:-1])


def mlp(workload, data):
    return classifier(mlp_model())


def cnn(workload, data):
    """The model of `cnn_mnist`, with channels last, which is faster."""
    stages = [(nn.Conv2d(a, b, 5), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 16), (16, 32))]
    top = nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, 10)
    model = nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *stages[0], *stages[1], *top)
    return classifier(model.to(memory_format=torch.channels_last))


class Layer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.attend_norm, self.feed_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.project, self.join = nn.Linear(size, 3 * size, bias=False), nn.Linear(size, size, bias=False)
        self.grow, self.shrink = nn.Linear(size, 4 * size, bias=False), nn.Linear(4 * size, size, bias=False)

    def forward(self, x, cache=None, held=0):
        """`cache` is [2, batch, heads, places, features], and has `held` places filled."""
        batch, steps, size = x.shape
        q, k, v = self.project(self.attend_norm(x)).view(batch, steps, 3, w.HEADS, -1).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[0, :, :, held : held + steps], cache[1, :, :, held : held + steps] = k, v
            k, v = cache[:, :, :, : held + steps]
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=not held)
        x = x + self.join(mixed.transpose(1, 2).reshape(batch, steps, size))
        return x + self.shrink(F.gelu(self.grow(self.feed_norm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, size, steps):
        super().__init__()
        self.table, self.places = (nn.Parameter(torch.randn(rows, size) * 0.02) for rows in (w.CHARACTERS, steps))
        self.layers, self.norm = nn.ModuleList(Layer(size) for _ in range(w.BLOCKS)), nn.LayerNorm(size)

    def forward(self, ids, caches=(None,) * w.BLOCKS, held=0):
        x = F.embedding(ids, self.table) + self.places[held : held + ids.shape[1]]
        for layer, cache in zip(self.layers, caches):
            x = layer(x, cache, held)
        return F.linear(self.norm(x), self.table)


def transformer(workload, data, prepare=lambda function: function):
    model = Gpt(workload.size, workload.steps)
    data.batches[:] = [[torch.from_numpy(part.T.copy()) for part in batch] for batch in data.batches]
    loss_of = prepare(lambda batch: F.cross_entropy(model(batch[0]).flatten(0, 1), batch[1].flatten()))
    trained = parameters(model)
    return stepper(loss_of, [torch.optim.AdamW(trained, 1e-3, fused=True)], trained, 1.0)


def sample_transformer(workload, data):
    """With a cache of keys and values. When it is full, the newer half is read again, as Treadle does."""
    model, steps = Gpt(workload.size, workload.steps), workload.steps
    caches, ids, held = list(torch.zeros(w.BLOCKS, 2, 1, w.HEADS, steps, workload.size // w.HEADS)), [0], 0

    @torch.inference_mode()
    def step(batch):
        nonlocal held
        for _ in range(batch[0].size):
            held, new = (0, ids[-(steps // 2) - 1 :]) if held == steps else (held, ids[-1:])
            scores = model(torch.tensor([new]), caches, held)[0, -1]
            held += len(new)
            ids.append(torch.multinomial((scores / 0.8).softmax(0), 1).item())
        return 0.0

    return step
