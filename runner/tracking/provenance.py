"""What is needed to repeat a run: its command, data, code and packages."""

import contextlib
import hashlib
import platform
import shlex
import subprocess
import textwrap
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

PACKAGES = ("treadle", "numpy", "numba", "llvmlite", "hydra-core", "mlflow")


def provenance_tags(command: Sequence[str], fingerprint: str | None) -> dict[str, str | None]:
    tags = {
        "command": shlex.join(command),
        # The dashboard cuts tags short, but shows this whole. It is Markdown, where an indent keeps text as it is.
        "mlflow.note.content": "Reproduce with:\n\n" + textwrap.indent(shlex.join(command), "    "),
        "data.fingerprint": fingerprint,
        "code.fingerprint": _source_fingerprint(),
        "mlflow.source.name": "treadle",
        "mlflow.source.git.commit": _commit(),
        "version.python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            tags[f"version.{package}"] = metadata.version(package)
    return tags


def _source_fingerprint() -> str:
    """Tells edited or unreleased copies of Treadle apart, which its version number doesn't."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in ("ops", "runner"):
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _commit() -> str | None:
    """The commit of the working directory, where the user's experiments and plug-ins live."""
    try:
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=2, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return found.stdout.strip()
