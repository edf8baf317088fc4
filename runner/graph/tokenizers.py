"""The tokenizers that a model brings to its data, found before the data loads."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, suggest
from runner.data.model_tokenizer import read_tokenizer
from runner.fields.adopting import adopt, is_continued, keeps_words
from runner.fields.base import Field, Specs
from runner.fields.tokenizer import Tokenizer
from runner.fields.types.subwords import Subwords
from runner.graph.build import expand_model
from runner.graph.entry import Entry
from runner.graph.expand import Expansion
from runner.graph.pretrained.weights import files_of, pretrained_uses
from runner.graph.specs import given
from runner.graph.trained import open_trained

Wish = tuple[Entry, str, Tokenizer]  # a node wants a field to be cut by a tokenizer


def tokenizer_fields(model: Mapping[str, Any], specs: Specs) -> dict[str, Field]:
    """The fields that pretrained nodes read, and those that cuts of such nodes do."""
    expansion = expand_model(model)
    fields: dict[str, Field] = {}
    chosen: dict[str, Wish] = {}
    for entry, name, tokenizer in [*_of_pretrained(expansion, specs), *_of_cuts(expansion, specs)]:
        first, _, its = chosen.setdefault(name, (entry, name, tokenizer))
        if its != tokenizer:
            raise InputError(
                f"nodes {first.path!r} and {entry.path!r} read {name!r} with different tokenizers or max_tokens. "
                "Give each a field of its own, on the same column.",
                entry.key_of("input"),
            )
    for entry, name, tokenizer in chosen.values():
        try:
            fields |= adopt(name, specs, tokenizer)
        except InputError as error:
            raise InputError(f"node {entry.path!r}: {error.message}", entry.key_of("input")) from None
    return fields


def _of_pretrained(expansion: Expansion, specs: Specs) -> Iterator[Wish]:
    for path, args in pretrained_uses(expansion.blocks).items():
        # A stored model has no uses left, only their nodes.
        entry = expansion.uses.get(path) or next(e for p, e in expansion.nodes.items() if p.startswith(f"{path}."))
        name = entry.inputs()[0].outermost().value
        if path not in expansion.uses and name not in specs:
            name = name.rpartition("_")[0]
        if name not in specs:
            message = f"node {path!r} has its own tokenizer, so it must read a field of text, and not {name!r}."
            raise InputError(message + suggest(name, specs), entry.key_of("input"))
        # A language model's text is cut into windows instead.
        limit = None if is_continued(name, specs) else args.get("length")
        try:
            yield entry, name, read_tokenizer(files_of(args), args["max_tokens"], limit)
        except InputError as error:
            raise InputError(f"node {path!r}: {error.message}", entry.key_of("pretrained")) from None


def _of_cuts(expansion: Expansion, specs: Specs) -> Iterator[Wish]:
    opened: dict[str, tuple[Mapping[str, Field], Mapping[str, Any]]] = {}
    for entry in expansion.nodes.values():
        source = given(entry.settings, "source")
        if not source or not isinstance(source.value, dict) or not entry.inputs():
            continue
        if (folder := str(source.value.get("checkpoint"))) not in opened:
            checkpoint, graph = open_trained(Path(folder), entry.key)
            opened[folder] = checkpoint.schema.fields, graph.nodes
        fields, nodes = opened[folder]
        trained = nodes.get(str(source.value.get("node")))
        if isinstance(old := trained and fields.get(trained.inputs[0]), Subwords):
            name = entry.inputs()[0].outermost().value
            name = name.rpartition("_")[0] if old.words else name
            if name in specs and keeps_words(name, specs) == bool(old.words):
                yield entry, name, old.tokenizer
