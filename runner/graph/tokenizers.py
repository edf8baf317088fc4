"""Finds the tokenizers and the labels that a model brings to its data, before the data loads."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, suggest
from runner.base.console import warn
from runner.fields.adopting import adopt, is_continued, keeps_words, published_target
from runner.fields.base import Field, Fields
from runner.fields.tokenizer import Tokenizer
from runner.graph.build import expand_model
from runner.graph.expand import Expansion
from runner.graph.pretrained.sentences import MODULES, prompt_text, read_sentence_head, text_settings
from runner.graph.pretrained.source import EMBEDDING, Source, head_uses, pretrained_uses
from runner.graph.specs import Entry, about, given
from runner.graph.trained import open_trained

Request = tuple[Entry, str, Tokenizer]  # a node wants a field to be cut by a tokenizer


def tokenizer_fields(model: Mapping[str, Any], specs: Fields) -> dict[str, Field]:
    """Return the fitted fields that pretrained nodes or cuts of them read, and that their heads predict."""
    expansion = expand_model(model)
    fields: dict[str, Field] = {}
    chosen: dict[str, Request] = {}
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
    return fields | dict(_published_targets(expansion, specs))


def _published_targets(expansion: Expansion, specs: Fields) -> Iterator[tuple[str, Field]]:
    """Yield the target of each loss that reads a published head, with that head's labels."""
    heads = {expansion.follow(path): args for path, args in head_uses(expansion.blocks).items()}
    for entry in expansion.nodes.values():
        target = given(entry.settings, "target")
        if not target or target.value not in specs or not entry.inputs():
            continue
        scores = entry.inputs()[0].outermost()
        head = heads.get(expansion.follow(scores.scope.prefix + scores.value))
        if head is None or head["head"] == EMBEDDING or head["new"]:
            continue
        source = Source.of(expansion.blocks[head["pretrained"]].args)
        if not source.head(head["head"]).tied:  # those that are tied score the tokenizer's entries
            with about(f"node {entry.path!r}"):
                yield target.value, published_target(specs[target.value], source.labels, specs)


def _of_pretrained(expansion: Expansion, specs: Fields) -> Iterator[Request]:
    uses = pretrained_uses(expansion.blocks)
    heads = head_uses(expansion.blocks).values()
    embedders = {uses[head["pretrained"]]["pretrained"] for head in heads if head["head"] == EMBEDDING}
    for path, args in uses.items():
        # A stored model has no uses left, only their nodes.
        entry = expansion.uses.get(path) or next(e for p, e in expansion.nodes.items() if p.startswith(f"{path}."))
        name = entry.inputs()[0].outermost().value
        if path not in expansion.uses and name not in specs:  # it names a companion, such as words_tokens
            name = name.rpartition("_")[0]
        if name not in specs:
            message = f"node {path!r} has its own tokenizer, so it must read a field of text, and not {name!r}."
            raise InputError(message + suggest(name, specs), entry.key_of("input"))
        try:
            yield entry, name, tokenizer_of(args, args["pretrained"] in embedders, is_continued(name, specs))
        except InputError as error:
            message = f"node {path!r}, from {args['pretrained']}: {error.message}"
            raise InputError(message, entry.key_of("pretrained")) from None


def tokenizer_of(args: Mapping[str, Any], embeds: bool = False, is_windowed: bool = False) -> Tokenizer:
    """Return a pretrained node's tokenizer. If its model `embeds`, the files of sentence-transformers count too."""
    from runner.data.pretrained.model_tokenizer import read_tokenizer

    source = Source.of(args)
    files = source.files
    if embeds and files.is_unknown(MODULES):
        warn(f"{files.name} may define its own vector in {MODULES}, but that is not in the cache. Taking the mean.")
    published_limit, lower = text_settings(files) if embeds else (None, False)
    tokenizer = read_tokenizer(files, source.family.tokenizer, lower)
    limits = [limit for limit in (args.get("length"), published_limit or tokenizer.most_tokens) if limit]
    limit = args["max_tokens"] or (None if is_windowed else min(limits, default=None))
    added = sum(map(len, tokenizer.ends))
    if limit is not None and limit <= added:
        raise InputError(f"max_tokens must be at least {added + 1}, as the tokenizer adds {added} to each text.")

    prompt = args.get("prompt")
    prefix = prompt_text(files, None if prompt is None else str(prompt)) if embeds or prompt is not None else ""
    if prefix and embeds and not read_sentence_head(files).pools_prompt:
        raise InputError("its pooling leaves out the prompt's tokens (include_prompt), which is not supported.")
    segments = tokenizer.segments if source.family.pair else 0
    return replace(tokenizer, most_tokens=limit, prefix=prefix, segments=segments)


def _of_cuts(expansion: Expansion, specs: Fields) -> Iterator[Request]:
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
        old = fields.get(trained.inputs[0]) if trained else None
        if old and old.tokenizer:
            name = entry.inputs()[0].outermost().value
            name = name.rpartition("_")[0] if old.of else name
            if name in specs and keeps_words(name, specs) == bool(old.of):
                yield entry, name, old.tokenizer
