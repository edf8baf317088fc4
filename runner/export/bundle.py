"""A copy of Treadle's code as one package, under a name that no application and no other version has."""

import hashlib
import re
import shutil
from pathlib import Path

from runner.base.paths import SHIPPED

ROOT = Path(__file__).parents[2]
PUBLIC = "treadle"
PRIVATE = ("ops", "runner")


def bundle(parent: Path) -> Path:
    """The private packages go inside the public one, and every mention of a module of theirs follows."""
    files = sorted(path for top in (PUBLIC, *PRIVATE) for path in (ROOT / top).rglob("*.py"))
    sources = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in files}
    name = f"{PUBLIC}_{hashlib.sha256(repr(sources).encode()).hexdigest()[:12]}"
    tops = "|".join(PRIVATE)
    inner = "|".join({Path(path.parts[1]).stem for path in sources})
    mention = re.compile(rf"(?<![\w.])(?:{tops})\.(?:{inner})\b|(?<=from )(?:{tops})(?=[ .])")
    for path, source in sources.items():
        source = mention.sub(rf"{name}.\g<0>", source)
        source = re.sub(rf"(?m)^import ({tops})\b(?!\.)", rf"from {name} import \1", source)
        copy = parent / name / (path.relative_to(PUBLIC) if path.parts[0] == PUBLIC else path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(source, encoding="utf-8")
    # A model that an earlier release stored names the shipped ops, and doesn't hold their definitions.
    shutil.copytree(SHIPPED / "conf" / "op", parent / name / "runner" / "conf" / "op", dirs_exist_ok=True)
    return parent / name


def calling(package: Path, script: Path) -> str:
    """The script's text, importing the copy."""
    return script.read_text(encoding="utf-8").replace(f" import {PUBLIC} ", f" import {package.name} as {PUBLIC} ")
