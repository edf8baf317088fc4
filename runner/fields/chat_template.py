"""Turns a conversation into a language model's tokens, with the model's own Jinja template."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import jinja2
import jinja2.ext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ops.base.errors import InputError
from runner.fields.tokenizer import Tokenizer

Message = Mapping[str, Any]  # with a "role" and a "content"
ASSISTANT = "assistant"
# For a model that was published without a template.
PLAIN = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)


class ChatTemplate:
    """The template comes with a downloaded model, so it runs in Jinja's sandbox, with what `transformers` gives it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        extensions = [jinja2.ext.loopcontrols, _GenerationTag]
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
        try:
            self._template = environment.from_string(tokenizer.chat_template or PLAIN)
        except (jinja2.TemplateError, RecursionError) as error:
            raise InputError(f"the model's chat template can't be read: {error}") from None

    def render(self, messages: Sequence[Message], prompting: bool) -> str:
        """Return the conversation as text. With `prompting`, it ends where the assistant's next answer starts."""
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=prompting, tools=None, documents=None, **self.tokenizer.special
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise InputError(f"the model's chat template refuses this conversation: {error}") from None

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return self.tokenizer.with_offsets(self.render(messages, prompting=True))[0]

    def with_answers(self, messages: Sequence[Message]) -> tuple[list[int], list[int]]:
        """Return the conversation's ids, and the places of the assistant's answers, each with the token that ends it.

        Answers that start past the tokenizer's limit are left out.
        """
        text = self.render(messages, prompting=False)
        ids, ends = self.tokenizer.with_offsets(text)
        places: list[int] = []
        for index, message in enumerate(messages):
            if message["role"] != ASSISTANT or not index:
                continue
            before = self.render(messages[:index], prompting=True)
            start = len(os.path.commonprefix([before, text]))
            content = str(message.get("content") or "").strip()
            found = text.find(content, start)
            if start < len(before):  # the template writes a turn differently once another follows it
                start = max(found, start)
            first = max(bisect_right(ends, start), places[-1] + 1 if places else 1)
            if first >= (self.tokenizer.most_tokens or len(ids)):
                break
            after_content = bisect_right(ends, max(found + len(content), start))
            places += range(first, self._end_of_answer(ids, after_content))
        return ids, places

    @cached_property
    def stop_ids(self) -> list[int]:
        """The ids at which an answer ends. A base model's own settings may lack the one that its template writes."""
        return list(dict.fromkeys([*self.tokenizer.stop_ids, *self._turn_end]))

    @cached_property
    def _turn_end(self) -> list[int]:
        """The first special token that follows an answer, if any does."""
        turns = [{"role": "user", "content": "Hello"}, {"role": ASSISTANT, "content": "Goodbye"}]
        ids, _ = self.tokenizer.with_offsets(self.render(turns, prompting=False).rpartition("Goodbye")[2])
        return [each for each in ids if each in self.tokenizer.special_ids][:1]

    def _end_of_answer(self, ids: list[int], after_content: int) -> int:
        ends = (place + 1 for place in range(after_content, len(ids)) if ids[place] in self._turn_end)
        return next(ends, after_content)


class _GenerationTag(jinja2.ext.Extension):
    """Some templates mark answers with {% generation %}, which changes no text."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
