import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory: a copy of the user's files, and of what the released code stored beside them."""
    for part in ("project", "stored"):
        shutil.copytree(HERE / part, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
