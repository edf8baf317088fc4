"""Trees as flat lists, built from transitions or from heads. Nothing here recurses."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ops.base.errors import InputError
from runner.formats.report import quote


class ParsedTree(NamedTuple):
    """A tree whose nodes are in post-order, so that the root is last."""

    parents: list[int]  # -1 for the root
    labels: list[str | None]
    words: list[str | None]  # None for an inner node

    def add(self, label: str | None, word: str | None, children: Sequence[int] = ()) -> int:
        node = len(self.parents)
        for child in children:
            self.parents[child] = node
        self.parents.append(-1)
        self.labels.append(label)
        self.words.append(word)
        return node


def children_of(parents: Sequence[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    return children


def binarise(tree: ParsedTree) -> ParsedTree:
    """`(a b c d)` becomes `(((a b) c) d)`. The new nodes have no label, and nodes with one child stay."""
    waiting = [len(children) for children in children_of(tree.parents)]
    if max(waiting) <= 2:
        return tree
    result = ParsedTree([], [], [])
    done: dict[int, list[int]] = {}
    for node, parent in enumerate(tree.parents):
        new = result.add(tree.labels[node], tree.words[node], done.pop(node, ()))
        if parent >= 0:
            siblings = done.setdefault(parent, [])
            siblings.append(new)
            waiting[parent] -= 1
            if len(siblings) == 2 and waiting[parent]:
                done[parent] = [result.add(None, None, siblings)]
    return result


def collapse(tree: ParsedTree) -> ParsedTree:
    """A node with one child becomes that child, which takes its label if it has one."""
    result, moved = ParsedTree([], [], []), list[int]()
    for children, label, word in zip(children_of(tree.parents), tree.labels, tree.words, strict=True):
        below = [moved[child] for child in children]
        moved.append(below[0] if len(below) == 1 else result.add(label, word, below))
        if label is not None:
            result.labels[moved[-1]] = label
    return result


def left_branching(words: Sequence[str]) -> ParsedTree:
    tree = ParsedTree([], [], [])
    for word in words:
        if leaf := tree.add(None, word):
            tree.add(None, None, [leaf - 1, leaf])
    return tree


def spans(parents: Sequence[int]) -> list[tuple[int, int]]:
    """Return each node's first word and the word after its last, for a tree in post-order."""
    found: list[tuple[int, int]] = []
    firsts: dict[int, int] = {}
    words = 0
    for node, parent in enumerate(parents):
        first = firsts.get(node, words)
        words += node not in firsts
        found.append((first, words))
        firsts.setdefault(parent, first)
    return found


_TRANSITION = re.compile(r"(shift|s)\b|(reduce|r)(?:[ _(-]*([0-9]{1,9})\)?)?(?!\w)|([^\s,;]+)", re.IGNORECASE)


def from_transitions(tokens: Sequence[str], transitions: Sequence[str]) -> ParsedTree:
    """Build a tree from transitions: SHIFT, REDUCE and REDUCE k; or S and R; or SPINN's 0 and 1."""
    if set(transitions) <= {"0", "1"}:
        transitions = ["SR"[int(code)] for code in transitions]
    tree, shifted = ParsedTree([], [], []), 0
    stack: list[int] = []
    for step, (shift, _, count, other) in enumerate(_TRANSITION.findall(" ".join(transitions)), 1):
        if other:
            raise InputError(f"transition {step} is {quote(other)}. Write SHIFT, REDUCE or REDUCE k.")
        if shift:
            if shifted == len(tokens):
                raise InputError(
                    f"transition {step} is a SHIFT, but all {len(tokens)} tokens are used. Give one SHIFT for each."
                )
            stack.append(tree.add(None, tokens[shifted]))
            shifted += 1
            continue
        size = int(count or 2)
        if not 1 <= size <= len(stack):
            raise InputError(
                f"transition {step} is a REDUCE of {size}, but the stack holds {len(stack)}. "
                "A REDUCE joins one entry or more: SHIFT more tokens before it, or remove it."
            )
        stack[-size:] = [tree.add(None, None, stack[-size:])]
    if shifted < len(tokens):
        raise InputError(f"the transitions SHIFT {shifted} of the {len(tokens)} tokens. Give one SHIFT for each.")
    if len(stack) != 1:
        raise InputError(f"the transitions leave {len(stack)} trees on the stack. Add a REDUCE to join them into one.")
    return tree


def from_heads(heads: Sequence[str]) -> list[int]:
    """Return each word's parent, given its head counted from 1, with 0 for the root."""
    try:
        parents = [int(head) - 1 for head in heads]
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            "a head in this sentence is not a whole number. Give each word's head, 0 for the root."
        ) from None
    if min(parents) < -1 or max(parents) >= len(parents):
        word = next(word for word, parent in enumerate(parents) if not -1 <= parent < len(parents))
        raise InputError(f"the head of word {word + 1} is {heads[word]}. It must be from 0 to {len(parents)}.")
    if parents.count(-1) > 1:
        roots = [str(word + 1) for word, parent in enumerate(parents) if parent < 0]
        raise InputError(
            f"this sentence has {len(roots)} roots (words {', '.join(roots[:10])}). "
            "Keep head 0 on one, and attach the others to it."
        )
    if (cycle := _find_cycle(parents)) is not None:
        raise InputError(
            f"the heads of this sentence form a cycle through word {cycle + 1}. "
            "Change a head so that every word leads to one root, whose head is 0."
        )
    return parents


def is_tree(parents: Sequence[int]) -> bool:
    """Whether every node leads to one root, whose parent is -1."""
    in_range = all(-1 <= parent < len(parents) for parent in parents)
    return in_range and list(parents).count(-1) == 1 and _find_cycle(parents) is None


def _find_cycle(parents: Sequence[int]) -> int | None:
    """Find a cycle by walking up from each node to a visited one. A walk that meets itself is a cycle."""
    walk = [-1] * len(parents)
    for start in range(len(parents)):
        node = start
        while node >= 0 and walk[node] < 0:
            walk[node], node = start, parents[node]
        if node >= 0 and walk[node] == start:
            return node
    return None
