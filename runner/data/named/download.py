"""Finds the files of a named set, or downloads and checks them."""

import hashlib
import os
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import platformdirs

from ops.base.errors import InputError
from runner.base.console import note
from runner.base.files import MAX_UNPACKED, check_unpacked, read_chunks
from runner.data.named.catalogue import Published, Remote

TIMEOUT = (5, 30)  # seconds to connect, and to wait for more
_STEP = 20 << 20  # bytes between reports of progress


def cache_folder() -> Path:
    return platformdirs.user_cache_path("treadle") / "data"


def content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


class SetFiles:
    """The files of one set. Downloads go to `data_root`, or to the cache if that is not given or is read-only."""

    def __init__(self, name: str, published: Published, data_root: Path | str | None, mirror: str | None) -> None:
        self.name, self.published, self.mirror = name, published, mirror
        self.roots = ([] if data_root is None else [Path(data_root).expanduser()]) + [cache_folder()]
        self.remotes = [remote for remotes in published.splits.values() for remote in remotes]

    def get(self, remote: Remote, notes: list[str]) -> Path:
        if path := self._find(remote.path):
            if remote.sha256 is not None and content_hash(path) != remote.sha256:
                notes.append(
                    f"{path} differs from the published file (its SHA-256 checksum is another), so scores on it are "
                    "not comparable. If you didn't mean that, delete it to get the original."
                )
            return path
        if remote.sample is not None and (path := self._find(remote.sample)):
            notes.append(f"{path} is only a sample of {remote.path}, so scores say little.")
            return path
        url = f"{self.mirror.rstrip('/')}/{remote.path}" if self.mirror else remote.url
        if url is None:
            raise InputError(f"data={self.name} has no direct download. {self._instructions()}")
        try:
            self._download(url, remote)
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{remote.path} couldn't be downloaded: {_reason(error)} {self._instructions()}") from None
        if remote.sha256 is None:
            notes.append(f"{remote.path} has no known checksum, so its download was not checked.")
        return self._destination() / remote.path

    def _find(self, relative: str) -> Path | None:
        bare = relative.removesuffix(".gz")
        paths = (root / name for root in self.roots for name in (relative, bare, f"{bare}.gz"))
        return next((path for path in paths if os.path.isfile(path)), None)

    def _destination(self) -> Path:
        root = self.roots[0].absolute()
        existing = next(folder for folder in (root, *root.parents) if os.path.exists(folder))
        return self.roots[0] if os.access(existing, os.W_OK) else self.roots[-1]

    def _download(self, url: str, remote: Remote) -> None:
        """Files move into place only when all are checked, so a failure or a second process never sees half of one."""
        root = self._destination()
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root, prefix=".download-") as folder:
            note(f"Downloading {PurePosixPath(remote.path).name} ...")
            members = [each for each in self.remotes if each.member and each.url == url and not self._find(each.path)]
            paths = _retrieve(url, folder, [str(each.member) for each in members])
            files = dict(zip(members or [remote], paths, strict=True))
            for each, path in files.items():
                if each.sha256 is not None and content_hash(path) != each.sha256:
                    raise InputError(f"the SHA-256 checksum of {each.path} is wrong, so the download was thrown away.")
            for each, path in files.items():
                (root / each.path).parent.mkdir(exist_ok=True)
                path.replace(root / each.path)

    def _instructions(self) -> str:
        files = [
            f"\n  {self.roots[0] / remote.path}"
            + (f"  from {remote.url}" if remote.url else "")
            + (" (inside the archive)" if remote.member else "")
            for remote in self.remotes
            if not self._find(remote.path)
        ]
        return (
            f"Put these files here, or set data_root= to their place:{''.join(files)}\n{self.published.advice}".strip()
        )


def _reason(error: Exception) -> str:
    """The messages of `requests` are long, and quote the address with any password in it."""
    if isinstance(error, InputError):
        return error.message
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered with status {response.status_code}."
    if type(error).__module__.startswith("requests"):
        return f"the server can't be reached, or it broke off ({type(error).__name__})."
    return f"{getattr(error, 'strerror', None) or error}."


def _retrieve(url: str, folder: str, members: list[str]) -> list[Path]:
    """The download, or those members of it if it is a zip archive."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_Meter(), chunk_size=1 << 16, timeout=TIMEOUT)
    # The hash is of the unpacked content, which pooch can't check.
    fetched = Path(pooch.retrieve(url, None, "download", folder, downloader=downloader))
    if not members:
        return [fetched]
    with zipfile.ZipFile(fetched) as archive:
        by_name = {PurePosixPath(each.filename).name: each for each in reversed(archive.infolist())}
        for name in members:
            if name not in by_name:
                raise InputError(f"the archive holds no {name}.")
            check_unpacked(fetched, by_name[name].file_size, "")
        return [Path(archive.extract(by_name[name], Path(folder, "members"))) for name in members]


class _Meter:
    """What pooch takes for a progress bar. It stops an endless download."""

    total = done = 0

    def update(self, size: int) -> None:
        if (self.done + size) // _STEP > self.done // _STEP:
            note(f"  {(self.done + size) >> 20:,} MB" + (f" of {self.total >> 20:,}" if self.total else ""))
        self.done += size
        if self.done > MAX_UNPACKED:
            raise InputError(f"it is larger than the limit of {MAX_UNPACKED >> 20:,} MB.")

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
