"""Reads the files in which sentence-transformers defines a model's vector: its limit, prompts, pooling and layers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ops.base.errors import InputError
from runner.data.pretrained.hub import CONFIG, ModelFiles

MODULES = "modules.json"
TEXT_SETTINGS = "sentence_bert_config.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
# The older files have a flag for each mode, and join the vectors in this order.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
POOL_MODES = {"cls": "first", "max": "max", "mean": "mean", "lasttoken": "last"}
ACTIVATIONS = {"Identity": "none", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu_exact", "Sigmoid": "sigmoid"}
UNIT_LENGTH = "x / sqrt(sum(x * x, size) + 1e-24)"
WEIGHT_NAMES = {"dense": "linear", "layer_norm": "norm"}  # by op, what a module calls its one layer


@dataclass
class SentenceHead:
    """The nodes that follow the hidden states `x`. Each reads the one before."""

    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)  # of the weights, by node
    pools_prompt: bool = True

    @property
    def output(self) -> str:
        return next(reversed(self.nodes), "x")

    def append(self, name: str, **node: Any) -> None:
        self.nodes[name] = {"input": self.output} | node


def read_sentence_head(files: ModelFiles, mode: str | None = None) -> SentenceHead:
    """Return the head that the files define, or the library's default pooling. `mode` replaces the pooling."""
    head = SentenceHead()
    modules = files.read_json(MODULES)
    if modules is None:
        classes = files.settings(CONFIG).get("architectures") or [""]
        default = "last" if str(classes[0]).endswith("ForCausalLM") else "mean"
        head.append("pool", op="pool", mode=mode or default)
        return head
    if not isinstance(modules, list) or not all(isinstance(module, dict) for module in modules):
        raise InputError(f"its {MODULES} must hold a list of objects.")
    kinds = [_kind(module) for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0].get("path"):
        listed = ", ".join(kinds)
        raise InputError(f"its {MODULES} lists {listed}. It must start with a Transformer at the top, and a Pooling.")
    if files.settings(MODEL_SETTINGS).get("truncate_dim"):
        raise InputError(f"its {MODEL_SETTINGS} has truncate_dim, which is not supported.")
    _add_pooling(head, files.settings(f"{modules[1].get('path')}/config.json", required=True), mode)
    for index, (kind, module) in enumerate(zip(kinds[2:], modules[2:], strict=True), 2):
        _add_module(head, files, kind, f"{kind.lower()}{index}", str(module.get("path")))
    return head


def text_settings(files: ModelFiles) -> tuple[int | None, bool]:
    """Return the limit on tokens, and whether texts are lower-cased first."""
    settings = files.settings(TEXT_SETTINGS) if files.path(MODULES) else {}
    for key in ("processing_kwargs", "tokenizer_args", "processor_kwargs", "query_length", "document_length"):
        if settings.get(key):
            raise InputError(f"its {TEXT_SETTINGS} has {key}, which is not supported.")
    limit = settings.get("max_seq_length")
    return limit if isinstance(limit, int) else None, bool(settings.get("do_lower_case"))


def prompt_text(files: ModelFiles, chosen: str | None) -> str:
    """Return the prompt of this name, or the text itself if it names none. Without one, return the default prompt."""
    settings = files.settings(MODEL_SETTINGS)
    prompts = settings.get("prompts") or {}
    if chosen is None:
        return str(prompts.get(settings.get("default_prompt_name")) or "")
    if chosen not in prompts and chosen.isidentifier():
        known = ", ".join(map(repr, prompts)) or "none"
        raise InputError(f"it has no prompt named {chosen!r}. It has {known}. Or give the text itself, as 'query: '.")
    return str(prompts.get(chosen, chosen) or "")


def module_of(op: str, options: dict[str, Any], width: int) -> tuple[str, dict[str, Any]]:
    """Return the kind and the config of the module that does what a `pool` or a `dense` node does."""
    if op == "pool":
        modes = [mode for mode, own in POOL_MODES.items() if own == options["mode"]]
        if not modes:
            raise InputError(f"sentence-transformers has no pooling like the mode {options['mode']}.")
        flags = {flag: mode in modes for flag, mode in POOLING_FLAGS.items()}
        return "Pooling", {"word_embedding_dimension": width} | flags
    function = next(name for name, own in ACTIVATIONS.items() if own == options["activation"])
    sizes = {"in_features": width, "out_features": options["size"]}
    return "Dense", sizes | {"bias": options["bias"], "activation_function": f"torch.nn.{function}"}


def module_list(modules: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Return the content of modules.json, given each module's kind and folder."""
    return [
        {"idx": index, "name": str(index), "path": folder, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, folder) in enumerate(modules)
    ]


def _kind(module: dict[str, Any]) -> str:
    """Return a class of the library by its last name, since the library has moved them, and any other in full."""
    name = str(module.get("type"))
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _add_pooling(head: SentenceHead, config: dict[str, Any], replacement: str | None) -> None:
    head.pools_prompt = config.get("include_prompt", True)
    if replacement:
        head.append("pool", op="pool", mode=replacement)
        return
    modes = config.get("pooling_mode") or [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)] or "mean"
    modes = modes if isinstance(modes, list) else [modes]
    for mode in modes:
        if mode == "mean_sqrt_len_tokens":
            head.append("ones", op="formula", input="x", formula="0 * x + 1")
            head.append("count", op="pool", mode="sum")
            head.append("sum", op="pool", input="x", mode="sum")
            head.append(mode, op="formula", input=["sum", "count"], formula="x / sqrt(y)")
        elif mode in POOL_MODES:
            head.append(mode, op="pool", input="x", mode=POOL_MODES[mode])
        else:
            supported = ", ".join([*POOL_MODES, "mean_sqrt_len_tokens"])
            raise InputError(f"its pooling has the mode {mode!r}. Supported: {supported}.")
    if len(modes) > 1:
        head.append("joined", op="concat", input=modes)


def _add_module(head: SentenceHead, files: ModelFiles, kind: str, name: str, folder: str) -> None:
    if kind not in ("Normalize", "Dense", "LayerNorm", "Dropout"):
        raise InputError(f"its {MODULES} has a module {kind}. Supported: Dense, LayerNorm, Dropout and Normalize.")
    config = files.settings(f"{folder}/config.json", required=kind == "Dense")
    reads = {config.get(key) or "sentence_embedding" for key in ("module_input_name", "module_output_name")}
    if reads != {"sentence_embedding"} or config.get("use_residual"):
        raise InputError(f"its module {folder} is residual or doesn't work on the vector, which is not supported.")
    if kind == "Normalize":
        head.append(name, op="formula", formula=UNIT_LENGTH)
    elif kind == "Dropout":
        head.append(name, op="dropout", rate=config.get("dropout", 0.2))
    elif kind == "LayerNorm":
        head.append(name, op="layer_norm")
        head.folders[name] = folder
    else:
        function = str(config.get("activation_function", "torch.nn.Tanh"))
        activation = ACTIVATIONS.get(function.rpartition(".")[2])
        if activation is None or not function.startswith("torch."):
            raise InputError(f"its module {folder} has the activation {function}. Supported: {', '.join(ACTIVATIONS)}.")
        size = config.get("out_features")
        head.append(name, op="dense", size=size, bias=config.get("bias", True), activation=activation)
        head.folders[name] = folder
