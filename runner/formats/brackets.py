"""Bracketed trees, read and written without recursion."""

import re
from collections.abc import Container, Sequence

from ops.base.errors import InputError
from runner.formats.report import quote
from runner.formats.trees import ParsedTree, children_of

_WRAPPERS = (None, "ROOT", "TOP")
# Only ASCII spaces separate: the Stanford Sentiment Treebank has no-break spaces inside words.
_ATOM = r"[^() \t\n\r]+"
_GAP = r"[ \t\n\r]"
_FIRST_ATOM = re.compile(rf"\({_GAP}*({_ATOM})")
_ID = re.compile(rf"\(ID{_GAP}+{_ATOM}{_GAP}*\){_GAP}*\){_GAP}*$")
_TRACE = "-NONE-"


def parse(text: str, labelled: bool, tagged_words: bool = True) -> ParsedTree:
    """Parse one tree. With `tagged_words`, `(NN cat)` is one labelled leaf, and otherwise a node above a leaf."""
    if labelled and "(ID" in text and _tokens(text)[:2] == ["(", "("]:
        text = _ID.sub(")", text)
    tree = ParsedTree([], [], [])
    parents, labels, words = tree
    stack: list[tuple[str | None, list[int]]] = []
    label: str | None = None
    children: list[int] = []
    previous = ""
    for token in _tokens(text):
        if token == "(":
            stack.append((label, children))
            label, children = None, []
        elif token == ")":
            if not stack:
                raise InputError("unbalanced brackets: a ')' closes nothing. Remove it, or add the missing '('.")
            if not children:
                if label is None:
                    raise InputError("'()' is an empty node. Remove it. In a word, write brackets -LRB- and -RRB-.")
                tree.add(None, label)
            elif len(children) == 1 and previous != ")" and (tagged_words or label is None):
                labels[-1] = label
            elif len(children) > 1 or len(stack) > 1 or label not in _WRAPPERS:
                tree.add(label, None, children)
            label, children = stack.pop()
            children.append(len(parents) - 1)
        elif labelled and previous == "(":
            label = token
        else:
            children.append(len(parents))
            parents.append(-1)
            labels.append(None)
            words.append(token)
        previous = token
    if stack:
        raise InputError(f"unbalanced brackets: {len(stack)} '(' never closed. Add the missing ')'.")
    if len(children) != 1:
        raise InputError(f"{quote(text)} is not one tree. Put brackets around its parts, as in ((a b) c).")
    return _without_traces(tree) if labelled and _TRACE in labels else tree


def is_one_tree(text: str) -> bool:
    """Whether the text opens with a bracket that closes at the text's end."""
    shape = "".join(token if token in "()" else "w" for token in _tokens(text))
    return shape[:1] + shape[-1:] == "()" and "()" not in shape and _is_wrapped(f"({shape})")


def _without_traces(tree: ParsedTree) -> ParsedTree:
    """Remove the Penn Treebank's empty elements, and the nodes that hold nothing else."""
    result = ParsedTree([], [], [])
    kept: dict[int, list[int]] = {}
    for node, (parent, label, word) in enumerate(zip(*tree, strict=True)):
        children = kept.pop(node, [])
        is_trace = _TRACE in (label, tree.labels[parent] if parent >= 0 else None)
        if children or (word is not None and not is_trace):
            kept.setdefault(parent, []).append(result.add(label, word, children))
    return result if result.parents else tree


def _tokens(text: str) -> list[str]:
    spaced = text.replace("(", " ( ").replace(")", " ) ").replace("\t", " ").replace("\n", " ").replace("\r", " ")
    return list(filter(None, spaced.split(" ")))


def detect_labels(texts: Sequence[str], known: Container[str] | None, expected: bool, trained: bool | None) -> bool:
    """Whether brackets open with a label. `(a b)` reads both ways, so the answer comes from many trees together.

    What was `trained` on stands, unless the trees can't be read so or few brackets open with a `known` label.
    """
    votes = [_vote(text) for text in texts]
    if (labelled := votes.count(True)) and labelled >= votes.count(False):
        return True
    firsts = [atom for text in texts for atom in _FIRST_ATOM.findall(text)]
    if known is not None:
        most_known = 2 * sum(atom == "_" or atom in known for atom in firsts) > len(firsts)
        return most_known and (bool(trained) or False not in votes[:1])
    if trained is not None:
        return trained and 2 * votes.count(False) < len(votes)
    if not firsts or 2 * votes.count(False) >= len(votes):
        return False
    if expected or False in votes:
        return expected
    raise InputError(
        f"in these trees, the word after a '(', such as {quote(firsts[0])}, could be a label or a leaf. "
        "Set data.labelled=true if it is a label, or data.labelled=false."
    )


def _vote(text: str) -> bool | None:
    """Return True if a tree must be labelled, False if it can't be, and None if it reads both ways."""
    shape = "".join(token if token in "()" else "w" for token in _tokens(text))
    # A treebank's outer bracket has no label. Historical corpora put an `(ID name)` in it, beside the tree.
    if shape.startswith("((w(") and _is_wrapped(shape) or _ID.search(text) and shape.startswith("((w"):
        shape = shape[1:-1]
    if "((" in shape or "(w)" in shape:
        return False
    bare_words = "ww" in shape.replace("(ww)", "()") or ")w" in shape
    return True if ")(" in shape and not bare_words else None


def _is_wrapped(shape: str) -> bool:
    depth = 0
    for position, mark in enumerate(shape[1:-1], 1):
        depth += (mark == "(") - (mark == ")")
        if depth == 0:
            return position == len(shape) - 2
    return False


def write(parents: Sequence[int], labels: Sequence[str | None], words: Sequence[str | None]) -> str:
    children = children_of(parents)
    parts = []
    pending = [list(parents).index(-1)]
    while pending:
        node = pending.pop()
        if node < 0:
            parts.append(")")
        elif words[node] is not None:
            word = _escape(words[node])
            parts.append(f" {word}" if labels[node] is None else f" ({_escape(labels[node])} {word})")
        else:
            parts.append(f" ({_escape(labels[node])}")
            pending += [-1, *reversed(children[node])]
    return "".join(parts).replace("( ", "(").lstrip(" ")


def _escape(text: str | None) -> str:
    return re.sub(_GAP, "_", text or "").replace("(", "-LRB-").replace(")", "-RRB-")
