"""An LSTM encoder and Luong's decoder in PyTorch: a training step, and a batched beam search."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy, embedding

from benchmarks.peers.with_torch import stepper
from benchmarks.workloads import SEQ_EMBEDDING


class Model(nn.Module):
    """The last sound is the start and the end, and padding is -1."""

    def __init__(self, letters, sounds, size):
        super().__init__()
        self.letters, self.sounds = nn.Embedding(letters, SEQ_EMBEDDING), nn.Embedding(sounds, SEQ_EMBEDDING)
        self.encoder = nn.LSTM(SEQ_EMBEDDING, size // 2, bidirectional=True)
        self.from_sound = nn.Linear(SEQ_EMBEDDING, 4 * size)
        self.from_state = nn.Linear(2 * size, 4 * size, bias=False)
        self.combine, self.logits = nn.Linear(2 * size, size, bias=False), nn.Linear(size, sounds)

    def encode(self, words):
        """[batch, letters, size], and what keeps attention off its padding."""
        real, embedded = words >= 0, self.letters(words.clamp(min=0))
        if real.all():  # oneDNN's kernel takes no packed batch
            encoded = self.encoder(embedded)[0]
        else:
            packed = nn.utils.rnn.pack_padded_sequence(embedded, real.sum(0), enforce_sorted=False)
            encoded = nn.utils.rnn.pad_packed_sequence(self.encoder(packed)[0])[0]
        return encoded.transpose(0, 1).contiguous(), torch.where(real.T, 0.0, -torch.inf)[:, None]

    def advance(self, gates, h, c, out, source, mask):
        """An example's hypotheses are neighbouring rows, and share its source."""
        i, f, o, u = torch.addmm(gates, torch.cat([h, out], 1), self.from_state.weight.T).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * u.tanh()
        h = o.sigmoid() * c.tanh()
        shares = torch.baddbmm(mask, h.view(len(source), -1, h.shape[1]), source.mT).softmax(2)
        return h, c, self.combine(torch.cat([h, (shares @ source).flatten(0, 1)], 1)).tanh()


def plain(workload, data, compiled=False):
    model = Model(data.vocabulary, data.classes, workload.size)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, fused=True)
    advance = torch.compile(model.advance, dynamic=True) if compiled else model.advance

    def loss(batch):
        words, sounds = map(torch.from_numpy, batch)
        source, outputs = model.encode(words), []
        h = c = out = torch.zeros(words.shape[1], workload.size)
        for gates in embedding(sounds[:-1].clamp(min=0), model.from_sound(model.sounds.weight)):
            h, c, out = advance(gates, h, c, out, *source)
            outputs.append(out)
        return cross_entropy(model.logits(torch.stack(outputs)).flatten(0, 1), sounds[1:].flatten(), ignore_index=-1)

    return stepper(loss, [optimizer])


def tuned(workload, data):
    return plain(workload, data, compiled=True)


def with_weights(weights):
    """The model of `g2p_lstm`, from its arrays by name."""
    named = {name: torch.tensor(array) for name, array in weights.items()}
    size = named["logits.weight"].shape[1]
    model = Model(len(named["letters.weight"]), len(named["sounds.weight"]), size)

    def stacked(pattern, gates):
        return torch.cat([named[pattern.format(gate)] for gate in gates])

    state = {name: named[name] for name in ("letters.weight", "sounds.weight", "logits.weight", "logits.bias")}
    for way in ("", "_reverse"):
        for theirs, ours in {"weight_ih": "W", "weight_hh": "U", "bias_ih": "b"}.items():
            state[f"encoder.{theirs}_l0{way}"] = stacked(f"encoder.{ours}_{{}}{way}", "ifuo")
        state[f"encoder.bias_hh_l0{way}"] = torch.zeros(2 * size)
    state["from_sound.weight"], state["from_sound.bias"] = (stacked(f"decoder.{each}_{{}}", "ifou") for each in "Wb")
    state["from_state.weight"] = torch.cat([stacked(f"decoder.{each}_{{}}", "ifou") for each in "UV"], 1)
    state["combine.weight"] = torch.cat([named["decoder.W_h"], named["decoder.W_c"]], 1)
    model.load_state_dict(state)
    return model


@torch.inference_mode()
def beam_search(model, words, width, limit):
    """Each word's best sounds. A word leaves the batch as soon as no hypothesis can beat its best."""
    source, mask = model.encode(words)
    table, (count, _, size), end = model.from_sound(model.sounds.weight), source.shape, len(model.sounds.weight) - 1
    live, best, outputs = torch.arange(count), torch.full((count,), -torch.inf), [[] for _ in range(count)]
    sums, texts = torch.zeros(count, 1), torch.full((count, 1), end)
    h = c = out = torch.zeros(count, size)
    for _ in range(limit + 1):
        h, c, out = model.advance(table[texts[:, -1]], h, c, out, source, mask)
        chances = model.logits(out).log_softmax(1)
        chances[:, end - 1] = -torch.inf  # the unknown sound
        before = sums.shape[1]
        sums, chosen = (sums[..., None] + chances.view(len(live), before, -1)).flatten(1).topk(width)
        parents, tokens = chosen // (end + 1) + before * torch.arange(len(live))[:, None], chosen % (end + 1)
        ending, slots = sums.masked_fill(tokens != end, -torch.inf).max(1)
        for row in (ending > best).nonzero()[:, 0].tolist():
            outputs[live[row]] = texts[parents[row, slots[row]], 1:].tolist()
        best, sums = torch.maximum(best, ending), sums.masked_fill(tokens == end, -torch.inf)
        if not (going := sums.amax(1) > best).any():
            break
        if not going.all():
            live, best, sums, source, mask, parents, tokens = (
                each[going] for each in (live, best, sums, source, mask, parents, tokens)
            )
        h, c, out, texts = (each[parents.flatten()] for each in (h, c, out, texts))
        texts = torch.cat([texts, tokens.view(-1, 1)], 1)
    return outputs
