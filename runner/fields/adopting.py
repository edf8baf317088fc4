"""The fields through which a model with its own tokenizer reads a field of text."""

from ops.base.errors import InputError
from ops.plan.structure import Level, Shape
from runner.fields.base import Field, Specs
from runner.fields.declared import type_of, types_that
from runner.fields.tokenizer import Tokenizer
from runner.fields.types.pieces import WordPieces
from runner.fields.types.subwords import Subwords


def piece_fields(words: str) -> tuple[str, str]:
    """The names of a sentence's subwords, and of each word's."""
    return f"{words}_tokens", f"{words}_pieces"


def is_continued(name: str, specs: Specs) -> bool:
    """Whether a language model's target follows the field."""
    return any(spec.of == name and type_of(spec).follows == "tokens" for spec in specs.values())


def keeps_words(name: str, specs: Specs) -> bool:
    """Whether its rows must stay as they are, because tags, a tree or another field go with them."""
    spec = specs[name]
    followed = any(other.of == name and type_of(other).follows != "tokens" for other in specs.values())
    return followed or spec.of is not None or spec.heads is not None


def adopt(name: str, specs: Specs, tokenizer: Tokenizer) -> dict[str, Field]:
    """Fitted fields: one in the place of the field, or two beside it if it keeps its words."""
    by_word = keeps_words(name, specs)
    if (offer := "words" if by_word else "tokens") not in type_of(specs[name]).offers:
        types = types_that(lambda each: offer in each.offers)
        raise InputError(f"a tokenizer needs a field of type {types}, and {name!r} has the type {specs[name].type}.")
    if not by_word:
        return {name: Subwords.of_tokenizer(name, tokenizer)}
    tokens, pieces = piece_fields(name)
    if taken := specs.keys() & {tokens, pieces}:
        raise InputError(f"it needs the name {min(taken)!r} for a field of its own. Rename that field.")
    levels: dict[str, Level] = {}
    for each, spec in specs.items():
        levels[each] = type_of(spec).level_of(each, specs, levels)
    shape = Shape(Level(pieces, levels[name]), (), tokenizer.most_tokens or 2**31 - 1)
    return {
        tokens: Subwords.of_tokenizer(tokens, tokenizer, name),
        pieces: WordPieces(shape, words=name, tokens=tokens),
    }
