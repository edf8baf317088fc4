"""Encoded data on disk: the same as a fresh reading, shared, and never stale or damaged."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data import cache
from runner.data import load as loading
from runner.data.load import load
from runner.fields.schema import Schema
from runner.formats import READERS, Reader
from tests.conftest import ROOT
from tests.runner.data.samples import config_of, conllu, decoded, put

ROWS = "".join(f"{at},{at * 7 % 13}.5,{'xyz'[at % 3]},{'no' if at % 2 else 'yes'}\n" for at in range(60))
TABLE = "id,size,kind,label\n" + ROWS + "60,1.5,x,\n"
SAMPLES = {
    "tabular": ("a.csv", TABLE),
    "text": ("a.txt", "to be, or not to be\n" * 9 + "é"),
    "ud_ewt": ("a.conllu", conllu(*[[("a", "X", 0), (f"b{at}", f"T{at}", 1)] for at in range(20)])),
    "sst": ("a.txt", "(1 (2 a) (3 b))\n(2 (2 c) (1 (1 a) (0 d)))\n" * 10),
    "pairs": ("a.tsv", "source\ttarget\n" + "".join(f"a b {at}\tc {at}\n" for at in range(20))),
}


@pytest.fixture(autouse=True)
def reads(monkeypatch, tmp_path):
    """Has even small files cached, under tmp_path, and lists those that are read."""
    monkeypatch.setenv("TREADLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TREADLE_CACHE_GB", raising=False)
    monkeypatch.setattr(cache, "SMALLEST", 0)
    found, read = [], loading.read_split
    monkeypatch.setattr(loading, "read_split", lambda origin, *a, **k: found.append(origin) or read(origin, *a, **k))
    return found


def entries():
    return sorted(cache.cache_folder().glob("*/data"))


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, Schema):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return type(value), [plain(getattr(value, each.name)) for each in dataclasses.fields(value)]
    if isinstance(value, dict | list | tuple):
        return type(value), list(map(plain, value.items() if isinstance(value, dict) else value))
    return value


def table(tmp_path, name="a.csv", **options):
    if not (tmp_path / name).exists():
        put(tmp_path / name, TABLE)
    return config_of("tabular", train=str(tmp_path / name), **options)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cached_data_set_is_the_fresh_one_with_its_notes(name, tmp_path, reads, monkeypatch):
    config = config_of(name, train=put(tmp_path / SAMPLES[name][0], SAMPLES[name][1]), test_fraction=0.2)
    first, second = load(config), load(config, seed=5)
    assert len(reads) == 1
    assert not any(values.flags.writeable or values.flags.owndata for values in second.splits["train"].values.values())
    monkeypatch.setenv("TREADLE_CACHE_GB", "0")
    fresh = load(config)
    assert len(reads) == 2 and fresh.notes
    assert plain(first) == plain(second) == plain(fresh)


def test_a_change_of_contents_is_seen_even_with_the_same_size_and_time(tmp_path, reads):
    config, path = table(tmp_path, valid_fraction=0), tmp_path / "a.csv"
    load(config)
    before = path.stat()
    os.utime(path, (1, 1))
    assert decoded(load(config), "label")[0] == "yes" and len(reads) == 1
    put(path, TABLE.replace("yes", "aye"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert decoded(load(config), "label")[0] == "aye"


def test_settings_schema_and_code_are_in_the_key(tmp_path, reads, monkeypatch):
    schema = load(table(tmp_path)).schema
    other = load(table(tmp_path, ignore=["kind"])).schema
    for seed in (1, 2):
        load(table(tmp_path, seed=None), seed=seed)
    for each in (schema, other):
        assert load(table(tmp_path), schema=each, splits=["valid"]).schema is each
    assert list(load(table(tmp_path), schema=schema, splits=["train"]).splits) == ["train"]
    monkeypatch.setattr(cache, "_code", lambda: "edited")
    load(table(tmp_path))
    assert len(reads) == len(entries()) == 8


def test_a_file_that_is_only_read_beside_the_named_one_is_in_the_key(tmp_path):
    fields = {"source": {"column": "en"}, "target": {"column": "de"}}
    config = config_of("parallel", fields, train=put(tmp_path / "train.en", "a b\n"), valid_fraction=0)
    for word in ("c", "d"):
        put(tmp_path / "train.de", f"{word}\n")
        assert load(config).splits["train"].written["target"].tokens(0) == [word]


def test_a_file_that_changes_while_it_is_read_is_not_kept(tmp_path, monkeypatch):
    read = loading.read_split
    monkeypatch.setattr(loading, "read_split", lambda path, *a, **k: put(path, TABLE + ROWS) and read(path, *a, **k))
    load(table(tmp_path))
    assert not entries()


def test_damage_anywhere_is_found_and_mended(tmp_path, reads):
    load(table(tmp_path, "b.csv"))
    (other,) = entries()
    expected = load(table(tmp_path)).fingerprint
    (entry,) = set(entries()) - {other}
    whole = entry.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), len(whole) // 9)]
    for damaged in (*flipped, b"", whole[:-1], whole[:40], whole + b"\0", other.read_bytes()):
        entry.unlink()
        entry.write_bytes(damaged)
        reads.clear()
        assert load(table(tmp_path)).fingerprint == expected and len(reads) == 1
        assert entry.read_bytes() == whole


def test_the_entry_used_longest_ago_goes_first_and_its_users_go_on(tmp_path, reads, monkeypatch):
    load(table(tmp_path, "a.csv"))
    monkeypatch.setenv("TREADLE_CACHE_GB", str(2.5 * entries()[0].stat().st_size / 1e9))
    in_use = load(table(tmp_path, "b.csv"))
    labels = decoded(in_use, "label")
    for entry in entries():
        os.utime(entry.parent, (1, 1))
    (killed := cache.cache_folder() / "killed/.partial-x").mkdir(parents=True)
    for name in ("a.csv", "c.csv", "a.csv", "b.csv"):
        load(table(tmp_path, name))
    assert [path.name for path in reads] == ["a.csv", "b.csv", "c.csv", "b.csv"]
    assert len(entries()) == 2 and not killed.exists()
    assert decoded(in_use, "label") == labels


def test_a_cache_that_is_too_small_or_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_GB", "1e-7")
    expected = load(table(tmp_path)).fingerprint
    assert not entries()
    monkeypatch.setenv("TREADLE_CACHE_GB", "1")
    monkeypatch.setenv("TREADLE_CACHE", str(tmp_path / "a.csv"))
    assert load(table(tmp_path)).fingerprint == expected
    monkeypatch.setenv("TREADLE_CACHE_GB", "lots")
    with pytest.raises(InputError, match="TREADLE_CACHE_GB must be a number"):
        load(table(tmp_path))


def test_what_a_plugin_reads_is_not_cached(tmp_path):
    class Mine(Reader, name="mine"):
        def read(self, path):
            return [(1, {"text": "a", "label": "b"})]

    try:
        load(config_of("table", train=put(tmp_path / "a", "a"), format="mine"))
    finally:
        del READERS["mine"]
    assert not entries()


SHARER = """
import pathlib, sys, time
from runner.data import cache
from runner.data import load
from tests.runner.data.samples import config_of
cache.SMALLEST, folder, read, locked = 0, pathlib.Path(sys.argv[1]), load.read_split, cache.locked
def once_all_want_it(*args, **options):
    deadline = time.monotonic() + 60
    while len(list(folder.glob("*.missed"))) < 3 and time.monotonic() < deadline:
        time.sleep(0.01)
    print("read")
    return read(*args, **options)
cache.locked = lambda *args: (folder / f"{sys.argv[2]}.missed").touch() or locked(*args)
load.read_split = once_all_want_it
print(load.load(config_of("tabular", train=str(folder / "a.csv"))).fingerprint)
"""


def test_of_processes_that_start_together_one_encodes(tmp_path):
    config = table(tmp_path)
    commands = ([sys.executable, "-c", SHARER, str(tmp_path), str(rank)] for rank in range(3))
    processes = [subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        words = [word for process in processes for word in process.communicate(timeout=120)[0].split()]
    finally:
        for process in processes:
            process.kill()
    assert sorted(words) == sorted(["read", *[load(config).fingerprint] * 3])
