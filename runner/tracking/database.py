"""What MLflow's client can't do for a store that is a database: create it safely, move it, and take points back.

MLflow has no API to delete a point or to move artifacts, so those two are SQL on its tables. That is why
pyproject.toml allows only the versions of MLflow that have been tested.
"""

import functools
import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from ops.base.atomic import replacing
from ops.base.errors import RunError
from runner.base.process.lock import locked
from runner.base.spill import cache_root
from runner.tracking.config import SQLITE

LOCK_SECONDS = 120
PROXIED = "mlflow-artifacts:"  # the scheme of artifacts that only a server can reach
# Every column that holds the absolute address of artifacts.
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def is_database(address: str) -> bool:
    """Whether MLflow opens the store through SQLAlchemy. Any other is a server's, or a plug-in's."""
    return re.match(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:", address) is not None


def sqlite_file(address: str) -> Path | None:
    return Path(address.removeprefix(SQLITE)) if address.startswith(SQLITE) else None


def artifact_root(file: Path) -> Path:
    return file.parent / "mlartifacts"


def for_mlflow(address: str) -> str:
    """Return the address for SQLAlchemy, with a relative path if the absolute one holds a % or a ?."""
    file = sqlite_file(address)
    return SQLITE + os.path.relpath(file) if file and {"%", "?"} & set(address) else address


def prepare(address: str, notify: Callable[[str], None]) -> None:
    """Create or upgrade a store. MLflow would migrate it in place, and break it if interrupted or run twice."""
    if (file := sqlite_file(address)) is None:
        if _revision(address) not in (None, _latest_revision()):
            raise ConnectionError("another version of MLflow made it. Use that one, or back it up and upgrade it")
        return
    if not file.exists() or _revision(address) != _latest_revision():
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(artifact_root(file) / f".{file.name}.lock", LOCK_SECONDS):
            if not file.exists() or (revision := _revision(address)) is None:
                _create(file)
            elif revision != _latest_revision():
                _upgrade(file, revision, notify)
    _follow_artifacts(address, file)


def keep_artifacts_local(address: str, location: str) -> None:
    """Point a run or model of an experiment that a dashboard made at where its server would put the files."""
    if (file := sqlite_file(address)) and location.startswith(PROXIED):
        path = re.sub(rf"^{PROXIED}(//[^/]*)?/", "", location)
        _relocate(address, location, (artifact_root(file) / path).as_uri())


def erase_points(address: str, run_id: str, after_step: int) -> None:
    """Delete a run's points after a step, of every metric."""
    from sqlalchemy import MetaData, Table

    with _engine(address).begin() as connection:
        points, latest = (Table(name, MetaData(), autoload_with=connection) for name in ("metrics", "latest_metrics"))
        connection.execute(points.delete().where(points.c.run_uuid == run_id, points.c.step > after_step))
        ended_later = latest.c.run_uuid == run_id, latest.c.step > after_step
        keys = [row["key"] for row in connection.execute(latest.select().where(*ended_later)).mappings()]
        connection.execute(latest.delete().where(*ended_later))
        kept = points.select().where(points.c.run_uuid == run_id).order_by(points.c.step, points.c.timestamp)
        last = {point["key"]: point for point in connection.execute(kept).mappings()}
        for key in filter(last.__contains__, keys):
            connection.execute(latest.insert().values(**last[key]))


def _create(file: Path) -> None:
    from mlflow import MlflowClient

    if file.exists():  # it holds no store yet, but may hold something else
        MlflowClient(for_mlflow(SQLITE + str(file))).search_experiments()
        return
    with replacing(file) as draft:
        MlflowClient(for_mlflow(SQLITE + str(draft))).search_experiments()
    with suppress(OSError, RunError), replacing(_revision_file()) as partial:
        partial.write_text(str(_revision(SQLITE + str(file))))


def _upgrade(file: Path, revision: str, notify: Callable[[str], None]) -> None:
    copy = file.with_name(f"{file.name}.{revision}.bak")
    with TemporaryDirectory(prefix=f".{file.name}-", dir=file.parent) as scratch:
        _copy(file, draft := Path(scratch, "draft.db"))
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", f"{SQLITE}draft.db"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
        failure = done.stderr.strip().rpartition("\n")[2]
        if done.returncode and revision in failure:  # this MLflow doesn't know the revision
            raise ConnectionError("a newer MLflow made it. Upgrade MLflow, or choose another tracking.uri")
        if done.returncode:
            raise ConnectionError(f"an older MLflow made it, and `mlflow db upgrade` fails on it: {failure}")
        with replacing(copy) as partial:
            _copy(file, partial)
        _copy(draft, file)
    notify(f"{file} was made by an older MLflow, and has been upgraded. For that MLflow, {copy} is a copy as it was.")


def _copy(source: Path, target: Path) -> None:
    """Copy a database in one transaction, so that it is safe while others have either file open."""
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


def _follow_artifacts(address: str, file: Path) -> None:
    """Point a store whose folder was moved or copied at the artifacts that are now beside it."""
    with _transaction(address) as execute:
        locations = execute("SELECT artifact_location FROM experiments").scalars().all()
    for location in filter(re.compile(r"(file:)?/.*/(mlartifacts|mlruns)/[^/]+$").match, filter(None, locations)):
        old = Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)
        new = file.parent / old.parent.name / old.name
        if old.resolve() != new.resolve() and (new.exists() or not os.path.exists(old.parents[1])):
            _relocate(address, location, new.as_uri())


def _relocate(address: str, old: str, new: str) -> None:
    with _transaction(address) as execute:
        for table, column in LOCATIONS:
            execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                old=old,
                new=new,
            )


def _revision(address: str) -> str | None:
    from alembic.migration import MigrationContext

    with _engine(address).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@functools.cache
def _latest_revision() -> str | None:
    """Return the revision of a store that this MLflow makes. Finding out takes a second, so it is cached on disk."""
    with suppress(OSError):
        return _revision_file().read_text()
    with TemporaryDirectory() as scratch:
        _create(file := Path(scratch, "empty.db"))
        return _revision(SQLITE + str(file))


def _revision_file() -> Path:
    return cache_root() / f"mlflow-{metadata.version('mlflow')}.revision"


def _engine(address: str) -> Any:
    import sqlalchemy

    waiting = {"timeout": 20} if sqlite_file(address) else {}
    return sqlalchemy.create_engine(for_mlflow(address), poolclass=sqlalchemy.NullPool, connect_args=waiting)


@contextmanager
def _transaction(address: str) -> Iterator[Callable[..., Any]]:
    import sqlalchemy

    with _engine(address).begin() as connection:
        yield lambda statement, **values: connection.execute(sqlalchemy.text(statement), values)
