"""Completes a config whose node has `head: published`, with the target and the loss that the model's own head needs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ops.base.errors import InputError
from runner.base.options import parse, to_plain
from runner.config.schema import Config
from runner.data.config import DataConfig

if TYPE_CHECKING:
    from runner.graph.pretrained.source import Source

PUBLISHED = "published"
TAGGED_COLUMNS = {"conll": ("1", "-1"), "conllu": ("form", "upos")}  # by format: those of the words and of their tags
ELSEWHERE = (
    "For a chat model use +experiment=finetune_chat, for other language models finetune_gpt2, and for vectors "
    "embed_text. finetune_classifier trains a new head."
)


def with_published_task(config: Config) -> Config:
    """Return the config as it would be written for the head that the model has. A run stores that."""
    nodes = config.model.get("nodes")
    nodes = nodes if isinstance(nodes, dict) else {}
    path = next(
        (name for name, node in nodes.items() if isinstance(node, dict) and node.get("head") == PUBLISHED), None
    )
    if path is None:
        return config

    owner, source = _model_of(path, config.model)
    head = source.published_head
    text = nodes[owner].get("input")
    data = to_plain(config.data)
    if head not in ("sequence", "token", "masked"):
        classes = ", ".join(map(str, source.config.get("architectures") or ["no class"]))
        problem = f"{source.files.name} was saved as {classes}, so it has no head that labels, scores or fills a text."
        raise InputError(f"{problem} {ELSEWHERE}", f"model.nodes.{owner}.pretrained")
    if not isinstance(text, str) or text not in data["fields"]:
        return replace(config, model=config.model | {"nodes": nodes | {path: nodes[path] | {"head": head}}})

    added: dict[str, Any] = {path: nodes[path] | {"head": head}}
    loss = "cross_entropy"
    if head == "token":
        target = _declare_tags(data, text, config)
        added = {"word": {"op": "pool", "input": owner, "mode": "first"}, path: added[path] | {"input": "word"}}
    elif head == "masked":
        target = _declare_fills(data, text)
        masks = {"op": "select", "input": [owner, f"{text}_places"]}
        added = {"masks": masks, path: added[path] | {"input": "masks"}}
    elif source.config.get("problem_type") == "multi_label_classification":
        target = _declare(data, "label", {"type": "labels"})
        loss = "binary_cross_entropy"
    elif len(source.labels) == 1 or source.config.get("problem_type") == "regression":
        target = _declare(data, "score", {"type": "number"})
        loss = "mse"
    else:
        target = "label"
    added["loss"] = {"op": loss, "input": path, "target": target} | (nodes.get("loss") or {})
    others = {name: node for name, node in nodes.items() if name not in added}
    return replace(config, model=config.model | {"nodes": others | added}, data=parse(DataConfig, data, "data"))


def _model_of(path: str, model: dict[str, Any]) -> tuple[str, Source]:
    from runner.graph.library import Definitions
    from runner.graph.pretrained.block import model_settings, open_source
    from runner.graph.specs import Scope, Written

    owner = Written(model["nodes"][path].get("pretrained"), f"model.nodes.{path}.pretrained", Scope())
    settings = model_settings(path, owner, model)
    with (library := Definitions()).citing():
        return owner.value, open_source(owner.value, settings, library)


def _label_column(data: dict[str, Any]) -> Any:
    """Remove the field `label`, and return the column that was chosen for it, if any was."""
    declared = data["fields"].pop("label", None) or {}
    column = data["label"] or declared.get("column")
    data["label"] = None
    return column


def _declare(data: dict[str, Any], name: str, field: dict[str, Any]) -> str:
    """Put a target in the place of `label`, unless the data already has one of that name."""
    column = _label_column(data)
    data["fields"].setdefault(name, field | {"column": column or field.get("column")})
    return name


def _declare_tags(data: dict[str, Any], text: str, config: Config) -> str:
    from pathlib import Path

    from runner.formats import format_of

    own = [name for name, field in data["fields"].items() if field["type"] == "tags" and field["of"] == text]
    if own:
        data["fields"][text] = {"type": "model_words", "column": data["fields"][text]["column"]}
        return str(own[0])
    file = config.data.train or config.data.test or (config.input if config.task != "predict" else None)
    form = format_of(Path(file)) if file and config.data.format == "auto" else config.data.format
    words, tags = TAGGED_COLUMNS.get(form or "", (None, None))
    data["fields"][text] = {"type": "model_words", "column": data["fields"][text]["column"] or words}
    return _declare(data, "tags", {"type": "tags", "of": text, "column": tags})


def _declare_fills(data: dict[str, Any], text: str) -> str:
    answer = str(_label_column(data) or "fills")
    data["fields"][text] = {"type": "masked", "column": data["fields"][text]["column"], "answer": answer}
    data["fields"]["fills"] = {"type": "answers", "of": text}
    return "fills"
