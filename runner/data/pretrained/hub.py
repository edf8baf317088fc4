"""The files of a pretrained model, from a folder or through the cache of the Hugging Face Hub."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
SHARDS = "model.safetensors.index.json"


@dataclass(frozen=True)
class ModelFiles:
    name: str
    commit: str | None = None  # None for a folder

    @staticmethod
    def find(name: str, revision: str | None = None) -> ModelFiles:
        """A folder comes before a name on the Hub. Every later file is of the commit that is found now."""
        if Path(name).expanduser().is_dir():
            if revision is not None:
                raise InputError(f"{name} is a folder, which has no revisions. Remove `revision`.")
            return ModelFiles(name)
        if name.startswith((".", "/", "~")) or name.count("/") > 1 or Path(name).exists():
            raise InputError(f"{name} is not a folder. Give the folder that holds {CONFIG}, or a name on Hugging Face.")
        config = _download(name, CONFIG, revision)
        if isinstance(config, _Unreachable):
            raise config.error(name, CONFIG)
        if config is None:
            raise InputError(f"Hugging Face has no {CONFIG} for {name}. Check the name.")
        return ModelFiles(name, config.parent.name)

    def path(self, file: str) -> Path | None:
        """Return a file's path, or None if the model has no such file. With no network, only the cache counts."""
        found = self._look_for(file)
        return found if isinstance(found, Path) else None

    def is_unknown(self, file: str) -> bool:
        """Return whether the model may have this file, although the cache doesn't and the Hub can't be asked."""
        return isinstance(self._look_for(file), _Unreachable)

    def missing(self, file: str, advice: str = "") -> InputError:
        """Return the error for a file that is needed and was not found."""
        found = self._look_for(file)
        if isinstance(found, _Unreachable):
            return found.error(self.name, file)
        return InputError(f"{self.name} has no {file}. {advice}".strip())

    def read_json(self, file: str) -> Any:
        if (path := self.path(file)) is None:
            return None
        try:
            return json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None

    def settings(self, file: str, required: bool = False) -> dict[str, Any]:
        """Return the JSON object in a file, which is empty if there is no such file."""
        if self.path(file) is None:
            if required:
                raise self.missing(file)
            return {}
        content = self.read_json(file)
        if not isinstance(content, dict):
            raise InputError(f"{self.path(file)} must hold a JSON object.")
        return content

    def arrays(self, folder: str = "") -> Iterator[tuple[str, Array]]:
        """Yield the stored weights one at a time, so that the model is never in memory twice."""
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
        from safetensors import SafetensorError, safe_open

        for path in self._weight_files(f"{folder}/" if folder else ""):
            try:
                with safe_open(path, "numpy") as file:
                    names = file.keys()
                for name in names:
                    with safe_open(path, "numpy") as file:  # closing unmaps the pages that were read
                        array = np.asarray(file.get_tensor(name))
                    yield name, array
            except (SafetensorError, TypeError) as error:
                raise InputError(f"{path} is damaged, or not a safetensors file: {error}.") from None

    def _weight_files(self, prefix: str) -> list[Path]:
        if path := self.path(prefix + WEIGHTS):
            return [path]
        shards = self.settings(prefix + SHARDS).get("weight_map")
        if not shards or not isinstance(shards, dict):
            raise self.missing(
                prefix + WEIGHTS,
                "Other forms, such as pytorch_model.bin, are pickles, which can run code. If you trust it, save it "
                "again with save_pretrained, and give that folder.",
            )
        paths = []
        for name in sorted(set(map(str, shards.values()))):
            if Path(name).name != name:
                raise InputError(f"the {SHARDS} of {self.name} names {name!r}, which is not a file beside it.")
            if (path := self.path(prefix + name)) is None:
                raise self.missing(prefix + name, f"Its {SHARDS} names that file.")
            paths.append(path)
        return paths

    def _look_for(self, file: str) -> Path | _Unreachable | None:
        if file.startswith("/") or "\\" in file or ".." in PurePosixPath(file).parts:
            raise InputError(f"{self.name} names the file {file!r}, which is outside its folder.")
        if self.commit is None:
            path = Path(self.name, file).expanduser()
            return path if path.is_file() else None

        from huggingface_hub import try_to_load_from_cache

        # The cache also records the files that a commit lacks, so a model that was used once needs no network.
        cached = try_to_load_from_cache(self.name, file, revision=self.commit)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        config = try_to_load_from_cache(self.name, CONFIG, revision=self.commit)
        found = _download(self.name, file, self.commit)
        if found is None and isinstance(config, str):
            # The library records this only if the server's answer names the commit, which a mirror's may not.
            marker = Path(config).parents[2] / ".no_exist" / self.commit / file
            with suppress(OSError):
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
        return found


@dataclass(frozen=True)
class _Unreachable:
    """The Hub could not be asked for a file that is not in the cache."""

    reason: str

    def error(self, name: str, file: str) -> InputError:
        _download.cache_clear()  # so that a notebook can try again
        return InputError(
            f"can't get {name} from Hugging Face, and its {file} is not in the cache ({self.reason}). "
            "Check the name and the network, or give a folder that holds the model."
        )


@functools.cache
def _download(name: str, file: str, revision: str | None) -> Path | _Unreachable | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        unreachable = _Unreachable(_brief(error.__cause__ or error))
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status is None:
            return unreachable
        if status == 404:  # from a mirror, which doesn't add the Hub's own code for a missing file
            return None
        raise unreachable.error(name, file) from None
    except errors.EntryNotFoundError:
        return None
    except errors.RevisionNotFoundError:
        raise InputError(f"{name} has no revision {revision!r}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"{name!r} is neither a folder nor a model that Hugging Face lets you read. Check its spelling; "
            "for a private or gated model, set HF_TOKEN."
        ) from None
    except (OSError, errors.HTTPError) as error:
        raise InputError(f"can't download {file} of {name}: {_brief(error)}.") from None


def _brief(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
