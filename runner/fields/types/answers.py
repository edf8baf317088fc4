"""Texts of which a pretrained language model predicts only some tokens: a chat's answers, or the words under masks."""

from __future__ import annotations

import json
import unicodedata
from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, UNLABELLED, Level, Shape
from runner.fields.base import Field, Fields, Part, TrainingSplit, fixed
from runner.fields.chat_template import ASSISTANT, PLAIN, ChatTemplate, Message
from runner.fields.table import Table
from runner.fields.tokenizer import Encoding, Tokenizer
from runner.fields.types.subwords import AddedPart, Subwords, one_text, spellings_of, texts_of
from runner.fields.types.words import code_points, is_list
from runner.fields.values import Values
from runner.formats.cells import CellError, as_text, as_tokens
from runner.formats.columns import listing
from runner.formats.table import Column

ROLES = ("system", "developer", "user", ASSISTANT, "tool")


@dataclass(kw_only=True)
class WithAnswers(Subwords):
    """Subwords with two more parts: the places whose hidden states are scored, and the token that each should give."""

    offers = ("tokens", "answers")  # type: ignore[assignment]
    made_from_of = False

    def fit(self, column: Values, train: TrainingSplit) -> NoReturn:
        raise InputError(f"a field of type {self.type} needs a pretrained node to read it.", f"data.fields.{self.name}")

    def places_field(self) -> Field:
        """Return the fitted field NAME_places."""
        name = f"{self.name}_places"
        return Places(of=self.name).fitted(name=name, shape=Shape(Level(name, EXAMPLE), (), 2**31 - 1))

    def with_answers(
        self, encoded: Values, places: Sequence[Sequence[int]], answers: Sequence[Sequence[int]]
    ) -> Values:
        encoded.parts[Places.part] = spellings_of(places)
        encoded.parts[AnswerTokens.part] = spellings_of(answers)
        return encoded


@dataclass(kw_only=True)
class Places(AddedPart, name="places"):
    """The places in a text whose hidden states are scored."""

    part = "places"


@dataclass(kw_only=True)
class AnswerTokens(Part, name="answers"):
    """The target at each of the places that the field `of` marks."""

    of: str | None = fixed("of")

    part = "answers"
    follows = "answers"
    is_label = True

    def check(self, fields: Fields) -> None:
        if self.of is None:
            raise InputError("a field of answers needs `of:`, a field of type chat or masked.", "type")

    def level(self, fields: Fields) -> Level:
        return Level(f"{self.of}_places", EXAMPLE)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.shape = Shape(self.level(train.fields))
        self.set_shape(vocabulary=train.fields[str(self.of)].vocabulary)

    def decode(self, array: Array) -> Column:
        """Return each token as text, without the mark that its tokenizer has for a space."""
        assert self.vocabulary is not None
        return [token.lstrip("Ġ▁") or token for token in self.vocabulary.decode(array.tolist())]


@dataclass(kw_only=True)
class MaskedText(WithAnswers, name="masked"):
    """A text with a model's mask tokens in it. The column `answer` may list the word under each."""

    answer: str = "fills"

    def reads(self) -> list[str]:
        return [*super().reads(), self.answer]

    def optional_columns(self) -> Collection[str]:
        return [self.answer]

    def parse(self, table: Table) -> Values:
        texts = table.map(one_text)
        column = code_points(texts)
        column.missing = np.array([not text.strip() for text in texts], bool)
        words = [()] * len(table) if table.predicting else table.map(as_tokens, self.answer)
        column.parts[AnswerTokens.part] = code_points([" ".join(map(one_text, own)) for own in words])
        return column

    def encode(self, column: Values) -> Values:
        mask = self.tokenizer.id_of("mask_token")
        encodings = list(self.tokenizer.encode(texts_of(column)))
        places = [[place for place, token in enumerate(each.ids) if token == mask] for each in encodings]
        answers = []
        for example, words in enumerate(map(str.split, texts_of(column.parts[AnswerTokens.part]))):
            count = len(places[example])
            if words and len(words) != count and not (encodings[example].is_cut and len(words) > count):
                raise CellError(f"it has {count} mask(s) and {len(words)} word(s) for them.", example)
            spelt = self.tokenizer.of_words(words[:count])
            if long := [word for word, ids in zip(words, spelt, strict=False) if len(ids) != 1]:
                raise CellError(f"a mask stands for one of the model's tokens, and {long[0]!r} is not one.", example)
            answers.append([ids[0] for ids in spelt] or [UNLABELLED] * count)
        encoded = self.with_answers(self.joined(encodings), places, answers)
        if [] in places:
            token = self.tokenizer.special.get("mask_token")
            note = f"{places.count([]):,} of {len(places):,} texts have no {token} to fill."
            encoded.notes = [*encoded.notes, (note, places.index([]))]
        return encoded

    def example(self) -> list[Any]:
        return [f"an {self.tokenizer.special.get('mask_token')}", None]


@dataclass(kw_only=True)
class Chat(WithAnswers, name="chat"):
    """A conversation in a model's own template: a list of messages in `column`, or else a `prompt` and its `answer`."""

    prompt: str = "prompt"
    answer: str = "answer"
    system: str | None = None  # opens each conversation that has no system message of its own
    longest: int = 1024  # tokens of a conversation to train on and score. Memory grows with it

    offers = ("tokens", "answers", "turns")  # type: ignore[assignment]
    takes_only_text = False

    def with_tokenizer(self, tokenizer: Tokenizer, level: Level | None = None) -> Self:
        """Record the template and the end tokens that are used, where the model was published without them."""
        template = ChatTemplate(tokenizer)
        complete = replace(tokenizer, chat_template=tokenizer.chat_template or PLAIN, stop_ids=template.stop_ids)
        return super().with_tokenizer(complete, level)

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.tokenizer)

    def check(self, fields: Fields) -> None:
        if self.longest < 2:
            raise InputError(f"longest must be at least 2, not {self.longest}.", "longest")

    def reads(self) -> list[str]:
        return [*super().reads(), self.prompt, self.answer]

    def optional_columns(self) -> Collection[str]:
        return self.reads()

    def parse(self, table: Table) -> Values:
        """Keep each conversation as JSON. One that ends before an answer is a prompt."""
        if table.raw_text:
            conversations = table.map(lambda prompt: _exchange(prompt, None))
        else:
            self._require_columns(table)
            conversations = table.map(self._conversation, *table.names)
        texts = []
        for messages in conversations:
            roles = [message["role"] for message in messages]
            if self.system and messages and roles[0] != "system":
                messages = [{"role": "system", "content": self.system}, *messages]
            if table.predicting and roles[-1:] == [ASSISTANT]:
                messages = messages[:-1]
            is_usable = messages and (table.predicting or ASSISTANT in roles[1:])
            texts.append(json.dumps([table.predicting, messages], ensure_ascii=False, default=str) if is_usable else "")
        return code_points([unicodedata.normalize("NFC", text) for text in texts])

    def encode(self, column: Values) -> Values:
        encodings, places, answers = [], [], []
        limit = self.most_tokens
        for example, (is_prompt, messages) in enumerate(map(json.loads, texts_of(column))):
            try:
                ids, answered = (
                    (self.template.prompt(messages), []) if is_prompt else self.template.with_answers(messages)
                )
            except InputError as error:
                raise CellError(error.message, example) from None
            if is_prompt:  # its end matters most, and an answer needs room
                kept = ids[-(limit // 2) :] if limit and len(ids) >= limit else ids
                encodings.append(Encoding(array("i", kept), len(kept) < len(ids)))
                places.append([len(kept) - 1])
                answers.append([UNLABELLED])
                continue
            limit = min(self.longest, self.most_tokens or self.longest)
            kept = [place for place in answered if place < limit]
            encodings.append(Encoding(array("i", ids[: max(kept, default=1)]), not kept or len(kept) < len(answered)))
            places.append([place - 1 for place in kept])  # a token is predicted from the one before it
            answers.append([ids[place] for place in kept])
        encoded = self.with_answers(self.joined(each._replace(is_cut=False) for each in encodings), places, answers)
        encoded.notes = self.notes_on_cuts(np.array([each.is_cut for each in encodings], bool), limit)
        return encoded

    def _require_columns(self, table: Table) -> None:
        messages, prompt, answer = (table.lookup(name) is not None for name in table.names)
        if not (messages or (prompt and (answer or table.predicting))):
            raise InputError(
                f"{table.source} has neither a column {table.names[0]!r} of conversations, nor the columns "
                f"{self.prompt!r} and {self.answer!r}. It has {listing(table.batch.columns)}. "
                "Set data.prompt=COLUMN and data.answer=COLUMN."
            )

    def _conversation(self, messages: Any, prompt: Any, answer: Any) -> list[Message]:
        if isinstance(messages, str) and messages.strip():  # as a table holds a list
            try:
                messages = json.loads(messages)
            except (ValueError, RecursionError):
                raise InputError("its messages are not a list in JSON.") from None
        if is_list(messages):
            return list(map(_message, messages))
        if isinstance(messages, Mapping):
            raise InputError("its messages must be a list.")
        return _exchange(prompt, answer)


def _exchange(prompt: Any, answer: Any) -> list[Message]:
    turns = [{"role": "user", "content": as_text(prompt)}, {"role": ASSISTANT, "content": as_text(answer)}]
    return [turn for turn in turns if turn["content"].strip()] if turns[0]["content"].strip() else []


def _message(message: Any) -> Message:
    if not isinstance(message, Mapping) or message.get("role") not in ROLES:
        raise InputError(f"each message needs a content, and one of the roles {', '.join(ROLES)}.")
    content: Any = message.get("content")
    if is_list(content) and all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
        content = "".join(as_text(part.get("text")) for part in content)
    if content is None or is_list(content) or isinstance(content, Mapping):
        raise InputError("the content of each message must be text.")
    return {key: value for key, value in message.items() if value is not None} | {"content": as_text(content)}
