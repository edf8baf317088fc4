"""`tagger_ud` and `tabular` in PyTorch, on Treadle's weights, for prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Peer(nn.Module):
    batch: int
    axes: dict[str, int]  # for each input, how many of its axes are free

    def __init__(self, weights: Mapping[str, Any]) -> None:
        super().__init__()
        self.w = {name: torch.tensor(np.array(values)) for name, values in weights.items()}

    def tensors(self, arrays: Mapping[str, Any]) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(arrays[name]) for name in self.axes)

    def dense(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def export(self, arrays: Mapping[str, Any], path: str) -> None:
        """Traced, which gives ONNX's own fused LSTM."""
        free = {name: {axis: f"{name}_{axis}" for axis in range(count)} for name, count in self.axes.items()}
        torch.onnx.export(self, self.tensors(arrays), path, input_names=list(free), dynamic_axes=free, dynamo=False)


class Tagger(Peer):
    batch, axes = 32, {"words": 2, "words_lengths": 1, "chars": 3, "chars_lengths": 2}

    def __init__(self, weights: Mapping[str, Any]) -> None:
        super().__init__(weights)
        self.letters, self.words = self._lstm("spelling.rnn"), self._lstm("rnn")

    def forward(self, words: Tensor, lengths: Tensor, chars: Tensor, spelt: Tensor) -> Tensor:
        letters = functional.embedding(chars.flatten(0, 1), self.w["spelling.embed.weight"])
        steps, (ends, _) = self.letters(pack_padded_sequence(letters, spelt.flatten().clamp(min=1), True, False))
        # The exporter fails on a packed output that nothing unpacks.
        first = pad_packed_sequence(steps)[0][0, :, ends.shape[2] :] if torch.jit.is_tracing() else ends[1]
        ends = torch.cat([ends[0], first], 1).reshape(words.shape[0], words.shape[1], -1)
        x = torch.cat([functional.embedding(words, self.w["embed.weight"]), ends], 2)
        if len(words) == 1 and not torch.jit.is_tracing():  # no padding, so no packing
            return self.dense("logits", self.words(x)[0])
        return self.dense(
            "logits", pad_packed_sequence(self.words(pack_padded_sequence(x, lengths, True, False))[0], True)[0]
        )

    def _lstm(self, node: str) -> nn.LSTM:
        size, width = self.w[f"{node}.W_i"].shape
        lstm = nn.LSTM(width, size, batch_first=True, bidirectional=True).eval().requires_grad_(False)
        for side in ("", "_reverse"):
            for theirs, ours in (("weight_ih", "W"), ("weight_hh", "U"), ("bias_ih", "b")):
                getattr(lstm, f"{theirs}_l0{side}").copy_(
                    torch.cat([self.w[f"{node}.{ours}_{g}{side}"] for g in "ifuo"])
                )
            getattr(lstm, f"bias_hh_l0{side}").zero_()
        return lstm


class Table(Peer):
    batch, axes = 256, {"features": 1, "codes": 2}

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        """Every row of this table has as many codes, so it needs no mask."""
        table = self.w["embed.weight"]
        # The fused lookup would be exported as a loop.
        summed = table[codes].sum(1) if torch.jit.is_tracing() else functional.embedding_bag(codes, table, mode="sum")
        row = functional.silu(self.dense("numbers", features) + summed)
        return self.dense("scores", functional.silu(self.dense("hidden", row)))
