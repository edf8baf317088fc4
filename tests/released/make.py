"""Writes stored/ and expected.json with the Treadle that it imports. README.md says how to run it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import save_file

import treadle
from tests.released import observing as see

NEUTRAL = "/project"
LITTER = [".hydra", ".lock", "*.lock", "*.log", "sent-*", "__pycache__", "*.png", ".claim"]


def train():
    for name in see.MODELS:
        extra = {"tree": ["tracking.enabled=true"], "plugged": ["plugins=[my_ops.py,my_reader.py]"]}.get(name, [])
        see.python("-m", "runner", f"+experiment={name}", f"hydra.run.dir=runs/{name}", *extra)
        shutil.rmtree(f"runs/{name}/checkpoints")
    see.python("-m", "runner", *see.SWEEP, "hydra.sweep.dir=sweep")
    for folder in list(Path("sweep").rglob("checkpoints")):
        shutil.rmtree(folder)
    see.python(
        "-m", "runner", "task=export", "checkpoint=runs/plugged", "output=export", "plugins=[my_ops.py,my_reader.py]"
    )


def interrupt():
    """SIGTERM in the second epoch, so that the save has best weights, optimiser state and carried state."""
    command = [sys.executable, "-m", "runner", "+experiment=interrupted", "hydra.run.dir=runs/interrupted"]
    deadline = time.monotonic() + see.DEADLINE
    with subprocess.Popen(command, env=see.environment()) as process:
        try:
            saves = Path("runs/interrupted/checkpoints")
            while not any(int(save.stem[5:]) >= 45 for save in saves.glob("step-*.safetensors")):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.001)
            process.terminate()
            process.wait(see.DEADLINE)
        finally:
            process.kill()
    assert see.read_json("runs/interrupted/result.json")["status"] == "interrupted"


def sealed(text, arrays):
    """The envelope with its checksum made again, as docs/formats.md defines it."""
    envelope = json.loads(text)
    digest = hashlib.sha256(json.dumps(envelope["record"]).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, str(array.dtype), list(array.shape)]).encode() + array.tobytes())
    return json.dumps(envelope | {"sha256": digest.hexdigest()})


def neutralise(folder, root):
    """Puts NEUTRAL for the scratch folder's path. A file that doesn't hold it stays byte for byte."""
    for file in folder.rglob("*"):
        if not file.is_file() or root.encode() not in file.read_bytes():
            continue
        if file.suffix == ".safetensors":
            with safe_open(file, "np") as stored:
                text, names = stored.metadata()["treadle"], stored.keys()
                arrays = {name: stored.get_tensor(name) for name in names}
            save_file(arrays, file, {"treadle": sealed(text.replace(root, NEUTRAL), arrays)})
        else:
            text = file.read_text().replace(root, NEUTRAL)
            file.write_text(sealed(text, {}) if file.name == "run.json" else text)


def anonymous(member):
    return None if "__pycache__" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def store(stored):
    shutil.rmtree(stored, ignore_errors=True)
    for name in ("runs", "sweep", "export"):
        neutralise(Path(name), os.getcwd())
    neutralise(Path("export"), str(see.ROOT))  # MLmodel says where its script came from
    for name in ("runs", "sweep"):
        shutil.copytree(name, stored / name, ignore=shutil.ignore_patterns(*LITTER))
    with tarfile.open(stored / "export.tar.xz", "w:xz", preset=9) as archive:
        archive.add("export", filter=anonymous)


def observe():
    see.unpack_export()
    return {
        "names": list(treadle.__all__),
        "signatures": see.signatures(),
        "evaluated": {name: see.evaluated(name) for name in see.MODELS},
        "predicted": {name: see.predicted(name) for name in see.MODELS},
        "called": {name: see.called(name) for name in see.MODELS},
        "cut_and_trained": see.cut_and_trained(),
        "resumed": see.resumed(),
        "synced": see.synced(),
        "served": see.served(),
    }


def main():
    stored = see.HERE / "stored"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(see.HERE / "project", Path(scratch, "writing")))
        train()
        interrupt()
        store(stored)
        os.chdir(shutil.copytree(see.HERE / "project", Path(scratch, "reading")))
        shutil.copytree(stored, ".", dirs_exist_ok=True)
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in observe().items()]
    (see.HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
