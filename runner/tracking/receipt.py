"""How much of a journal one store has."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ops.base.atomic import replacing
from runner.base.secrets import without_credentials
from runner.tracking import journal


def receipt_path(run_folder: Path, address: str) -> Path:
    digest = hashlib.sha256(without_credentials(address).rstrip("/").encode()).hexdigest()[:12]
    return run_folder / journal.FOLDER / f"sent-{digest}.json"


@dataclass
class Receipt:
    version: int = journal.VERSION
    offset: int = 0
    run_id: str = ""
    experiment_id: str = ""
    model_id: str | None = None  # the logged model that the run made, or that it scores
    running: bool = False
    guest: bool = False  # it adds to another command's run, whose status is not its to set
    resume: str | None = None  # the command that continues the run
    logged: dict[str, int] = field(default_factory=dict)  # each metric's last step before this run resumed
    files: dict[str, str] = field(default_factory=dict)  # artifacts still to send: name -> path in the run folder
    single: list[str] = field(default_factory=list)  # folders of artifacts that keep only their latest file
    models: list[journal.Event] = field(default_factory=list)  # still to send

    @classmethod
    def load(cls, path: Path) -> "Receipt":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()  # starting again is safe

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(asdict(self) | {"version": journal.VERSION}))
