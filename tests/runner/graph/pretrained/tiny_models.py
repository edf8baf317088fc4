"""Pretrained models of a few thousand weights, in the files that Hugging Face's libraries write."""

import json
from pathlib import Path

import numpy as np
import tokenizers
import yaml
from safetensors.numpy import save_file

from ops.network.network import Network
from ops.plan.structure import Batch, Layout
from runner.fields.types.words import Text
from runner.jobs.untrained import untrained

WIDTH, INNER, LAYERS, POSITIONS = 12, 20, 2, 24
LETTERS = "abcdefghijklmnopqrstuvwxyz"
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,!", *LETTERS, *(f"##{each}" for each in LETTERS)]
PIECES += ["good", "bad", "film", "new", "york", "to", "from", "##ing"]
TEXTS = ["A good film!", "bad", "Filming, from New York.", "é 中 to"]
CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for turn in messages %}{{ '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
FIELDS = {"text": Text(column="text").fitted(name="text")}


def write_word_pieces(folder):
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n")
    return len(PIECES)


def write_byte_pairs(folder, specials):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS * 3, 256 + len(specials) + 12, special_tokens=specials, show_progress=False)
    tokenizer.save_model(str(folder))
    return tokenizer.get_vocab_size()


def bert_arrays(seed=0, positions=POSITIONS):
    shapes = {
        "embeddings.word_embeddings.weight": (len(PIECES), WIDTH),
        "embeddings.position_embeddings.weight": (positions, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    layer = {f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
    layer |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER), "output.LayerNorm": (WIDTH,)}
    parts = {f"encoder.layer.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    for name, shape in {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH), **parts}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return random_arrays(shapes, seed)


def random_arrays(shapes, seed=0):
    random = np.random.default_rng(seed)
    means = {name: name.lower().endswith("norm.weight") for name in shapes}
    return {name: random.normal(means[name], 0.2, shape).astype(np.float32) for name, shape in shapes.items()}


def write_bert(folder, arrays=None, **changes):
    """With no need of transformers."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "model_type": "bert",
        "vocab_size": write_word_pieces(folder),
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "intermediate_size": INNER,
        "max_position_embeddings": POSITIONS,
        "hidden_act": "gelu",
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file(arrays or bert_arrays(), folder / "model.safetensors")
    return folder


def write_llama(folder):
    """With a chat template, and with no need of transformers."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    size = write_byte_pairs(folder, CHAT_TOKENS)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": size,
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "intermediate_size": INNER,
        "max_position_embeddings": 512,
        "tie_word_embeddings": True,
        "eos_token_id": 2,
    }
    tokenizer = {"tokenizer_class": "GPT2Tokenizer", "additional_special_tokens": CHAT_TOKENS, "chat_template": CHATML}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH), "mlp.down_proj": (WIDTH, INNER)}
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {f"layers.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (size, WIDTH), "norm": (WIDTH,)}
    arrays = random_arrays({f"model.{name}.weight": shape for name, shape in shapes.items()})
    save_file(arrays, folder / "model.safetensors")
    return folder


def stand_in_for(published):
    """Write a tiny model of the same kind as a published one into the working directory, and return its folder."""
    folder = Path("tiny-" + published.rpartition("/")[2])
    if "gpt2" in published or "SmolLM" in published:
        return write_llama(folder)
    arrays = bert_arrays(positions=128)
    if "sst-2" in published:
        arrays |= random_arrays({"classifier.weight": (2, WIDTH), "classifier.bias": (2,)})
        head = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}
        return write_bert(folder, arrays, max_position_embeddings=128, **head)
    write_bert(folder, arrays, max_position_embeddings=128)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": WIDTH}))
    return folder


def opened(name, more=(), head=None, **keys):
    """The graph, weights and schema of one pretrained node, `encoder`, that reads `text`, and of any `more` nodes."""
    nodes = {"encoder": {"pretrained": str(name), "input": "text", **keys}, **dict(more)}
    if head:
        nodes["head"] = {"pretrained": "encoder", "head": head, "input": "encoder"}
    return untrained({"nodes": nodes}, FIELDS, None)


def network_on(parts, rows, training=False):
    graph, weights, _ = parts
    network = Network(graph.nodes.values(), weights)
    layouts = {"example": Layout.flat(len(rows)), "text": Layout.packed([len(ids) for ids in rows])}
    network.forward(Batch({"text": np.concatenate(rows)}, layouts), training)
    return network, graph.resolve("encoder")


def hidden_states(parts, rows):
    network, path = network_on(parts, rows)
    return network.value(path)


def ids_of(parts, texts):
    tokenizer = parts[2].fields["text"].tokenizer
    return [[*tokenizer.ends[0], *ids, *tokenizer.ends[1]] for ids in tokenizer.ids(iter(texts))]


def write_experiment(folder, name, nodes, **sections):
    (folder / "experiments").mkdir(exist_ok=True)
    experiment = {"model": {"nodes": nodes}, "tracking": {"enabled": False}, **sections}
    (folder / "experiments" / f"{name}.yaml").write_text(yaml.safe_dump(experiment, sort_keys=False))
