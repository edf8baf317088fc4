"""Generates ListOps (Nangia and Bowman 2018): nested MIN, MAX, MED and SM (sum modulo 10) over digits."""

import random
from collections.abc import Callable, Iterator

from ops.base.errors import InputError
from runner.data.config import ListOpsConfig
from runner.formats.base import Row
from runner.formats.trees import ParsedTree

NESTING = 0.25  # the chance that an argument is itself an expression
CLOSE = "]"
_DIGITS = "0123456789"
_PATIENCE = 10_000


def _median(values: list[int]) -> int:
    """Rounded down between two middle values."""
    values = sorted(values)
    return (values[(len(values) - 1) // 2] + values[len(values) // 2]) // 2


OPERATORS: dict[str, Callable[[list[int]], int]] = {
    "[MIN": min,
    "[MAX": max,
    "[MED": _median,
    "[SM": lambda values: sum(values) % 10,
}


def generate(config: ListOpsConfig, seed: int) -> dict[str, list[tuple[str, int]]]:
    """Expressions and their values for each split. No expression occurs twice, within a split or across them."""
    # Of Python's random methods, only `random()` is promised to give the same numbers in every version.
    draw = random.Random(seed).random
    found: dict[str, int] = {}
    failures = 0
    while len(found) < config.train + config.valid + config.test:
        text, value = _expression(config, draw)
        failures = failures + 1 if not text or text in found else 0
        if failures > _PATIENCE:
            raise InputError(
                f"these limits give only about {len(found):,} distinct expressions. "
                "Ask for fewer, or raise max_length or max_depth.",
                "data.listops",
            )
        if text:
            found[text] = value
    # Short expressions run out early, so without a shuffle the first split would get most of them.
    items = sorted(found.items(), key=lambda _: draw())
    held = config.valid + config.test
    return {"valid": items[: config.valid], "test": items[config.valid : held], "train": items[held:]}


def _expression(config: ListOpsConfig, draw: Callable[[], float]) -> tuple[str, int]:
    """The text is empty if the expression grew too long."""
    names, choices = list(OPERATORS), config.max_arguments - 1
    tokens: list[str] = []
    stack: list[tuple[str, int, list[int]]] = []
    while len(tokens) < config.max_length:
        if stack and len(stack[-1][2]) == stack[-1][1]:
            name, _, arguments = stack.pop()
            tokens.append(CLOSE)
            value = OPERATORS[name](arguments)
            if not stack:
                return " ".join(tokens), value
            stack[-1][2].append(value)
        elif not stack or (len(stack) < config.max_depth and draw() < NESTING):
            tokens.append(names[int(draw() * len(names))])
            stack.append((tokens[-1], 2 + int(draw() * choices), []))
        else:
            value = int(draw() * 10)
            tokens.append(_DIGITS[value])
            stack[-1][2].append(value)
    return "", 0


def binary_tree(text: str) -> ParsedTree:
    """Every token is a leaf, and each list branches to the left: `( ( ( [MAX 2 ) 9 ) ] )`."""
    tree = ParsedTree([], [], [])
    open_lists: list[int] = []
    for token in text.split():
        node = tree.add(None, token)
        if token in OPERATORS:
            open_lists.append(node)
            continue
        node = open_lists[-1] = tree.add(None, None, (open_lists[-1], node))
        if token == CLOSE and len(open_lists) > 1:
            open_lists.pop()
            open_lists[-1] = tree.add(None, None, (open_lists[-1], node))
    return tree


def nary_tree(text: str) -> ParsedTree:
    """Operators are inner nodes: `(MAX 2 9)`."""
    tree = ParsedTree([], [], [])
    stack: list[tuple[str, list[int]]] = [("", [])]
    for token in text.split():
        if token in OPERATORS:
            stack.append((token.removeprefix("["), []))
        elif token == CLOSE:
            name, children = stack.pop()
            stack[-1][1].append(tree.add(name, None, children))
        else:
            stack[-1][1].append(tree.add(None, token))
    return tree


def rows(items: list[tuple[str, int]], build: Callable[[str], ParsedTree]) -> Iterator[Row]:
    for number, (text, value) in enumerate(items, 1):
        yield number, {"tree": build(text), "label": _DIGITS[value]}
