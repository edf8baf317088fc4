"""The files of a pretrained model, from a folder or through the cache of the Hugging Face Hub."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError

CONFIG, WEIGHTS, SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"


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
        if (config := _download(name, CONFIG, revision)) is None:
            raise InputError(f"{name} has no {CONFIG}.")
        return ModelFiles(name, config.parent.name)

    def path(self, file: str) -> Path | None:
        """None if the model has no such file."""
        if self.commit is not None:
            from huggingface_hub import try_to_load_from_cache

            # The cache also remembers the files that a commit lacks, so a model that was used once needs no network.
            if (cached := try_to_load_from_cache(self.name, file, revision=self.commit)) is None:
                return _download(self.name, file, self.commit)
            return Path(cached) if isinstance(cached, str) else None
        return path if (path := Path(self.name, file).expanduser()).is_file() else None

    def settings(self, file: str, required: bool = False) -> dict[str, Any]:
        if (path := self.path(file)) is None:
            if required:
                raise InputError(f"{self.name} has no {file}.")
            return {}
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} must hold a JSON object.")
        return content

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """One at a time, so that the model is never in memory twice."""
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
        from safetensors import SafetensorError, safe_open

        for path in self._weight_files():
            try:
                with safe_open(path, "numpy") as file:
                    names = file.keys()
                for name in names:
                    with safe_open(path, "numpy") as file:  # closing unmaps the pages that were read
                        array = np.asarray(file.get_tensor(name))
                    yield name, array
            except (SafetensorError, TypeError) as error:
                raise InputError(f"{path} is damaged, or not a safetensors file: {error}.") from None

    def _weight_files(self) -> list[Path]:
        if path := self.path(WEIGHTS):
            return [path]
        shards = self.settings(SHARDS).get("weight_map")
        if not shards or not isinstance(shards, dict):
            raise InputError(
                f"{self.name} has no {WEIGHTS}. Other forms, such as pytorch_model.bin, are pickles, which can run "
                "code. If you trust it, save it again with save_pretrained in transformers, and give that folder."
            )
        paths = []
        for name in sorted(set(map(str, shards.values()))):
            if Path(name).name != name or (path := self.path(name)) is None:
                raise InputError(f"the {SHARDS} of {self.name} names {name!r}, which is not a file beside it.")
            paths.append(path)
        return paths


@functools.cache
def _download(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"can't get {name} from Hugging Face, and its {file} is not in the cache "
            f"({_brief(error.__cause__ or error)}). "
            "Check the name and the network, or give a folder that holds the model."
        ) from None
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
