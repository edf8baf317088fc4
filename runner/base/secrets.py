"""Removes passwords and tokens from whatever is about to be stored, logged or printed."""

import os
import re
from collections.abc import Mapping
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


def scrub(data: Any) -> Any:
    """The same text or plain data, without the credentials in URIs or the values of secret environment variables."""
    secrets = [
        value for name, value in os.environ.items() if len(value) >= SHORTEST_SECRET and SECRET_VARIABLE.search(name)
    ]
    return _scrub(data, sorted(secrets, key=len, reverse=True))


def without_credentials(text: str) -> str:
    """URIs stay usable: MLflow can take the credentials from the environment instead."""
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
