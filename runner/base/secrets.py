"""Removes passwords and tokens from whatever is about to be stored, logged or printed."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "***"
SHORTEST_SECRET = 6  # hiding every "1" or "true" would wreck the text and protect nothing

# A whole word of a name, so that `batching.tokens` and TOKENIZERS_PARALLELISM are left alone.
SECRET_VARIABLE = re.compile(
    r"(password|passwd|passphrase|secret|token|credentials?|apikey|_key|_pass|_pwd)(_|$)", re.I
)
# Greedy up to the last @, as people leave @ and / in passwords unescaped. A lone user name may be a token.
USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@]*:(?!\d+/)\S*|[^\s/]+)@")
SECRET_QUERY = re.compile(
    r"([?&;][\w.-]{0,40}(?:password|passwd|pwd|secret|token|key|sig|signature|credential|auth)=)[^\s&;#'\"]+", re.I
)


# Values of secret variables that the current command's model or data spells out, as `customer` in `customer_note`.
_ordinary: set[str] = set()


def scrub(data: Any) -> Any:
    """Return the same text or plain data, without the credentials in URIs or the values of secret variables."""
    return _scrub(data, sorted(_secret_values() - _ordinary, key=len, reverse=True))


def keep_as_written(texts: Iterable[str]) -> None:
    """Declare texts that a run can't work without, such as the names of its columns and files.

    A variable's value that occurs in one did not come from that variable, so `scrub` leaves it alone.
    """
    secrets = _secret_values()
    _ordinary.update(secret for text in texts for secret in secrets if secret in without_credentials(text))


def forget_kept_texts() -> None:
    _ordinary.clear()


def _secret_values() -> set[str]:
    values = (value for name, value in os.environ.items() if SECRET_VARIABLE.search(name))
    return {value for value in values if len(value) >= SHORTEST_SECRET}


def without_credentials(text: str) -> str:
    """Remove the credentials from each URI in the text. MLflow can take them from the environment instead."""
    if "://" not in text:
        return text
    return SECRET_QUERY.sub(rf"\1{HIDDEN}", USER_INFO.sub("", text))


def _scrub(data: Any, secrets: list[str]) -> Any:
    if isinstance(data, str):
        data = without_credentials(data)
        for secret in secrets:
            data = data.replace(secret, HIDDEN)
        return data
    if isinstance(data, Mapping):
        return {key: _scrub(value, secrets) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_scrub(value, secrets) for value in data]
    return data
