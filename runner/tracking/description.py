"""Treadle's paragraphs in a run's Description, which is Markdown, and which the user writes in too.

The dashboard cuts tags short, but shows this whole. A block of code would not wrap, so commands are inline.
"""

import re

LONGEST = 8000  # MLflow's limit
LONGEST_CAUSE = 1500


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"


def plain(text: str) -> str:
    """Shown as it is, whatever marks it holds."""
    return re.sub(r"[^\w ,;'\"=/.-]|_|^\W", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))


def outcome(status: str, cause: str | None, resume: str | None) -> str:
    """Why the run isn't finished, and what to do about it."""
    if status == "failed":
        return f"**Failed:** {plain(cause[:LONGEST_CAUSE])}" if cause else ""
    if status in ("interrupted", "killed"):
        return f"**{status.capitalize()}.**" + (f" Continue with: {code(resume)}" if resume else "")
    return ""


def with_outcome(text: str, old: str, new: str) -> str:
    rest = text.replace(old, "", 1).strip("\n") if old else text
    return _fitting(f"{new}\n\n{rest}".strip("\n"), rest)


def with_paragraph(text: str, paragraph: str) -> str:
    return text if paragraph in text else _fitting(f"{text}\n\n{paragraph}".lstrip("\n"), text)


def _fitting(wanted: str, otherwise: str) -> str:
    """The user's words are never cut to make room."""
    return wanted if len(wanted) <= LONGEST else otherwise
