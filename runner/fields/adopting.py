"""The fields that come with a pretrained model: those of its tokenizer, and the targets of its published heads."""

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.fields.base import Field, Fields, types_that
from runner.fields.tokenizer import Tokenizer
from runner.fields.types.answers import WithAnswers
from runner.fields.types.labels import Class, Labels, LabelSet, Target
from runner.fields.types.numbers import Number
from runner.fields.types.subwords import ModelWords, Segments, Subwords, WordPieces
from runner.fields.vocabulary import UNKNOWN, Vocabulary


def piece_fields(words: str) -> tuple[str, str]:
    """Return the names of a sentence's subwords, and of each word's."""
    return f"{words}_tokens", f"{words}_pieces"


def segments_field(pair: str) -> str:
    return f"{pair}_segments"


def is_continued(name: str, fields: Fields) -> bool:
    """Return whether a language model's target follows the field."""
    return any(each.of == name and each.follows == "tokens" for each in fields.values())


def keeps_words(name: str, fields: Fields) -> bool:
    """Return whether its rows must stay as they are, because tags, a tree or another field go with them."""
    followed = any(each.of == name and each.follows not in ("tokens", "answers") for each in fields.values())
    return followed or fields[name].of is not None or fields[name].level(fields).tree


def adopt(name: str, fields: Fields, tokenizer: Tokenizer) -> dict[str, Field]:
    """Return fitted fields: one in the place of the field, or beside it if it keeps its words, and their companions."""
    by_word = keeps_words(name, fields)
    offer = "words" if by_word else "tokens"
    if offer not in fields[name].offers:
        types = types_that(lambda kind: offer in kind.offers)
        raise InputError(f"a tokenizer needs a field of type {types}, and {name!r} has the type {fields[name].type}.")
    adopted = _beside_words(name, fields, tokenizer) if by_word else _in_place(fields[name], tokenizer)
    if taken := fields.keys() & adopted.keys() - {name}:
        raise InputError(f"it needs the name {min(taken)!r} for a field of its own. Rename that field.")
    return adopted


def published_target(declared: Field, labels: list[str], fields: Fields) -> Field:
    """Return a target that is fitted to what a published head scores, in place of any training data."""
    kind = Number if len(labels) == 1 else Class
    field = (declared.converted(kind) if isinstance(declared, Target) else None) or declared
    field = field.fitted(name=declared.name, shape=Shape(field.level(_placed(fields))))
    if isinstance(field, Number):
        field.set_shape([len(labels)])
        return field.fitted(scale=field.scale or 1.0, standardize=False)
    if not isinstance(field, Labels | LabelSet):
        raise InputError(f"a published head can't predict {declared.name!r}, which has the type {declared.type}.")
    field.set_shape([len(labels)] if isinstance(field, LabelSet) else (), Vocabulary(labels))
    return field.fitted(is_published=True) if isinstance(field, Labels) else field


def _in_place(declared: Field, tokenizer: Tokenizer) -> dict[str, Field]:
    name = declared.name
    if isinstance(declared, WithAnswers):
        places = declared.places_field()
        return {name: declared.with_tokenizer(tokenizer), places.name: places}
    count = len(declared.reads())
    if count > 2:
        raise InputError(f"it takes one text or a pair, and {name!r} has {count} columns.")
    text = Subwords().fitted(name=name, is_pair=count == 2).with_tokenizer(tokenizer)
    if not (text.is_pair and tokenizer.segments):
        return {name: text}
    shape = Shape(text.shape.level, (), tokenizer.segments)
    return {name: text, segments_field(name): Segments(of=name).fitted(name=segments_field(name), shape=shape)}


def _beside_words(name: str, fields: Fields, tokenizer: Tokenizer) -> dict[str, Field]:
    """A sentence's tokens lie in windows, of which a sentence within the model's limit has one."""
    tokens, pieces = piece_fields(name)
    words = _placed(fields)[name]
    level = Level(tokens, Level(f"{name}_windows", EXAMPLE))
    shape = Shape(Level(pieces, words.shape.level), (), 2**31 - 1)
    adopted: dict[str, Field] = {}
    if isinstance(words, ModelWords):  # no node reads their ids
        words.set_shape(vocabulary=Vocabulary([UNKNOWN], 0))
        adopted[name] = words
    adopted[tokens] = Subwords(of=name).fitted(name=tokens).with_tokenizer(tokenizer, level)
    adopted[pieces] = WordPieces(of=tokens).fitted(name=pieces, shape=shape)
    return adopted


def _placed(fields: Fields) -> dict[str, Field]:
    """Return copies that know their levels."""
    placed = dict(fields)
    for name, field in fields.items():
        placed[name] = field.fitted(shape=Shape(field.level(placed)))
    return placed
