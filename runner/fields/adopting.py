"""The fields through which a model with its own tokenizer reads a field of text."""

from ops.base.errors import InputError
from ops.plan.structure import Level, Shape
from runner.fields.base import Field, Fields, types_that
from runner.fields.tokenizer import Tokenizer
from runner.fields.types.subwords import Subwords, WordPieces


def piece_fields(words: str) -> tuple[str, str]:
    """Return the names of a sentence's subwords, and of each word's."""
    return f"{words}_tokens", f"{words}_pieces"


def is_continued(name: str, fields: Fields) -> bool:
    """Return whether a language model's target follows the field."""
    return any(each.of == name and each.follows == "tokens" for each in fields.values())


def keeps_words(name: str, fields: Fields) -> bool:
    """Return whether its rows must stay as they are, because tags, a tree or another field go with them."""
    followed = any(each.of == name and each.follows != "tokens" for each in fields.values())
    return followed or fields[name].of is not None or fields[name].level(fields).tree


def adopt(name: str, fields: Fields, tokenizer: Tokenizer) -> dict[str, Field]:
    """Return fitted fields: one in the place of the field, or two beside it if it keeps its words."""
    by_word = keeps_words(name, fields)
    offer = "words" if by_word else "tokens"
    if offer not in fields[name].offers:
        types = types_that(lambda kind: offer in kind.offers)
        raise InputError(f"a tokenizer needs a field of type {types}, and {name!r} has the type {fields[name].type}.")
    if not by_word:
        return {name: Subwords.of_tokenizer(name, tokenizer)}
    tokens, pieces = piece_fields(name)
    if taken := fields.keys() & {tokens, pieces}:
        raise InputError(f"it needs the name {min(taken)!r} for a field of its own. Rename that field.")
    placed = dict(fields)
    for key, each in fields.items():
        placed[key] = each.fitted(shape=Shape(each.level(placed)))
    shape = Shape(Level(pieces, placed[name].shape.level), (), tokenizer.most_tokens or 2**31 - 1)
    return {
        tokens: Subwords.of_tokenizer(tokens, tokenizer, name),
        pieces: WordPieces(of=tokens).fitted(name=pieces, shape=shape),
    }
