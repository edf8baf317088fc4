"""What is needed to repeat a run, beside its command: its code and packages."""

import contextlib
import functools
import hashlib
import platform
import subprocess
from importlib import metadata
from pathlib import Path

PACKAGES = ("treadle", "numpy", "numba", "llvmlite", "hydra-core", "mlflow")


def provenance_tags() -> dict[str, str | None]:
    return _installation() | {"mlflow.source.git.commit": _commit()}


@functools.cache
def _installation() -> dict[str, str | None]:
    tags: dict[str, str | None] = {
        "code.fingerprint": source_fingerprint(),
        "mlflow.source.name": "treadle",
        "version.python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            tags[f"version.{package}"] = metadata.version(package)
    return tags


def source_fingerprint() -> str:
    """Hash Treadle's source. That tells edited copies apart, which the version number doesn't."""
    root = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for package in ("ops", "runner"):
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _commit() -> str | None:
    """Return the git commit of the working directory, where the user's experiments and plug-ins live."""
    try:
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=2, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return found.stdout.strip()
