"""Tiny random models, saved by `transformers` itself as published models are."""

import pytest

from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.tiny_models import CHAT_TOKENS

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {
    "hidden_size": tiny.WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": tiny.INNER,
    "max_position_embeddings": 40,
}
BERT = SIZES | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "layer_norm_eps": 1e-3}
DISTILBERT = {"dim": tiny.WIDTH, "n_layers": 2, "n_heads": 2, "hidden_dim": tiny.INNER, "max_position_embeddings": 40}
GPT2 = {"n_embd": tiny.WIDTH, "n_layer": 2, "n_head": 2, "n_positions": 40, "layer_norm_epsilon": 1e-3}
CAUSAL = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
LLAMA = SIZES | CAUSAL | {"num_key_value_heads": 1, "rms_norm_eps": 1e-3, "max_position_embeddings": 120}
ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 50,
}
# By family: the special tokens of its byte-pair vocabulary, or None for word pieces, and its config.
FAMILIES = {
    "bert": (None, BERT),
    "distilbert": (None, DISTILBERT | {"dropout": 0.0, "attention_dropout": 0.0}),
    "roberta": (["<s>", "<pad>", "</s>", "<unk>", "<mask>"], BERT | {"type_vocab_size": 1}),
    "gpt2": (CHAT_TOKENS, GPT2 | CAUSAL | {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}),
    "llama": (CHAT_TOKENS, LLAMA | {"rope_parameters": ROPE, "tokenizer_class": "GPT2Tokenizer"}),
    "qwen2": (CHAT_TOKENS, LLAMA | {"tie_word_embeddings": True}),
    "qwen3": (CHAT_TOKENS, LLAMA | {"head_dim": 8}),
}


def save_model(family, folder, task, **changes):
    """Return the model and its tokenizer. `task` ends the name of a class, as in AutoModelForMaskedLM."""
    specials, options = FAMILIES[family]
    folder.mkdir()
    size = tiny.write_byte_pairs(folder, specials) if specials else tiny.write_word_pieces(folder)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=size, **options | changes)
    model = getattr(transformers, f"AutoModel{task}").from_config(config)
    with torch.no_grad():  # fresh biases are 0 and gains 1, which would hide a mix-up
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def logits(model, tokenizer, *texts):
    """Return the scores for one text or pair, cut as the model needs."""
    limit = model.config.max_position_embeddings - 2 * (model.config.model_type == "roberta")
    with torch.no_grad():
        return model(**tokenizer(*texts, truncation=True, max_length=limit, return_tensors="pt")).logits[0].numpy()
