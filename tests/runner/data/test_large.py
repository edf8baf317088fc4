"""What very large files go through, on small ones with the thresholds lowered."""

import gzip
import random
import resource
import tracemalloc

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.base import files, spill, text
from runner.data import reading
from runner.fields import values
from runner.fields.types import columns, features
from runner.formats import delimited, records
from tests.runner.data.samples import conllu, load_file, put


def shrink(monkeypatch, chunk=14, block=200, piece=37, large=16):
    monkeypatch.setenv("TREADLE_CACHE_GB", "0")
    settings = [(text, "LONG", 0), (files, "CHUNK", chunk), (text, "CHUNK", chunk), (spill, "LARGE", large)]
    settings += [(delimited, "BLOCK", 10 * block), (records, "ROWS_AT_ONCE", block // 40), (values, "PIECE", piece)]
    for module, name, value in (*settings, (reading, "CELLS_HELD", block), (features, "CELLS_AT_ONCE", 1)):
        monkeypatch.setattr(module, name, value)


def table(rows):
    rng = random.Random(0)
    return "id,price,kind,day,shop,label\n" + "".join(
        f"{at},{'n.k.' if at == 450 else round(rng.random() * 99, 3)},k{at // 90},"
        f"2024-{at % 12 + 1:02}-{at % 27 + 1:02},s{rng.randrange(30)},{rng.choice(['yes', 'no', 'no', ''])}\n"
        for at in range(rows)
    )


BOOK = "\ufeffCafe\u0301 한국 au lait\r\n\r\n\ufeff" * 30 + "".join(map(chr, range(0x4E00, 0x4F00))) + " x\ry" * 99
OBJECT = '{"text": "a \\u00e9 \\"b\\"",\n "other": [-1.5e3, null, true],\n"label": 125},\n\n'
WORDS = {"words": {"type": "text", "column": "text"}, "next": {"type": "next", "of": "words"}}
CASES = {
    "characters": ("a.txt", BOOK, "text", None, {"valid_fraction": None, "folds": 3, "fold": 1}),
    "utf-16": ("a.txt", BOOK[1:].encode("utf-16"), "text", None, {}),
    "gzip": ("a.txt.gz", gzip.compress(BOOK.encode()), "text", None, {"unit": "line"}),
    "words": ("a.txt", BOOK, None, WORDS, {"format": "text"}),
    "subwords": ("a.txt", BOOK, None, {"text": {"type": "subwords"}}, {"format": "text", "valid_fraction": 0}),
    "conllu": ("a.conllu", conllu(*[[("a" * n, "X", 0), ("b", "Y", 1)] for n in range(1, 99)]), "ud_ewt", None, {}),
    "table": ("a.csv", table(700), "tabular", None, {}),
    "tsv": ("a.tsv", 'text\tlabel\n"a\tb"\tx\nc\ty\n' * 9, "table", None, {}),
    "json": ("a.json", f"[// a remark that is long\n{OBJECT * 30}]", "table", None, {}),
    "groups": ("a.csv", table(700), "tabular", None, {"group": "shop"}),
    "times": ("a.csv", table(700), "tabular", None, {"time": "day"}),
    "target": ("a.csv", table(440), "tabular", None, {"label": "price"}),
}


@pytest.mark.parametrize("case", CASES)
def test_pieces_and_blocks_give_what_the_whole_does(case, tmp_path, monkeypatch):
    file, content, name, fields, options = CASES[case]

    def outcome():
        dataset = load_file(tmp_path / file, content, name, fields, **{"valid_fraction": 0.2} | options)
        lines = [np.array(each.lines).tolist() for each in dataset.splits.values()]
        return dataset.fingerprints, dataset.notes, dataset.schema.to_json(), lines

    whole = outcome()
    shrink(monkeypatch, piece=values.PIECE if case == "target" else 37)  # a mean is summed a piece at a time
    assert outcome() == whole


def test_a_long_text_is_the_same_wherever_its_chunks_end(tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "a.txt"
    shrink(monkeypatch, chunk=3)
    for _ in range(200):
        put(path, "".join(rng.choices("a\r\r\n\n\ufeffé😀", k=rng.randrange(15))))
        whole, long = text.read_text(path), text.open_text(path, None, [], None)
        assert str(long) == whole
        assert list(text.lines(long)) == (whole.removesuffix("\n").split("\n") if whole else [])


@pytest.mark.parametrize(("fault", "words"), [(b"\xff", "not valid UTF-8"), (b"\0", "it holds a NUL")])
def test_a_fault_late_in_a_long_text_has_its_line(fault, words, tmp_path, monkeypatch):
    shrink(monkeypatch)
    with pytest.raises(InputError, match=f"^[^:]*a.txt:41: .*{words}"):
        load_file(tmp_path / "a.txt", b"abc\n" * 40 + b"d" + fault, "text", encoding="utf-8")


def test_a_code_page_that_shows_only_late_is_found(tmp_path, monkeypatch):
    shrink(monkeypatch, chunk=200)
    content = "plain words\n" * 50 + "Le café est très chaud, déjà prêt.\n" * 9
    dataset = load_file(tmp_path / "a.txt", content.encode("cp1252"), "text")
    assert "é" in dataset.schema.entries["chars"] and any("Windows-1252" in note for note in dataset.notes)


def test_one_bad_byte_does_not_turn_utf8_into_a_code_page(tmp_path, monkeypatch):
    shrink(monkeypatch, chunk=200)
    with pytest.raises(InputError, match="a.txt:52: this is not valid UTF-8"):
        load_file(tmp_path / "a.txt", "é\n".encode() + b"plain words\n" * 50 + b"caf\xe9 au lait", "text")


def test_a_fault_in_a_late_block_has_its_line(tmp_path, monkeypatch):
    shrink(monkeypatch)
    with pytest.raises(InputError, match="a.csv:702: .*data.group"):
        load_file(tmp_path / "a.csv", table(700) + "1,1,k1,2024-01-01,,no\n", "tabular", group="shop")


def test_broken_json_in_a_long_file_has_its_line(tmp_path, monkeypatch):
    shrink(monkeypatch)
    with pytest.raises(InputError, match="a.json:37: this is not valid JSON"):
        load_file(tmp_path / "a.json", OBJECT * 9 + '{"text": "a}\n' + OBJECT, "table")


def test_a_sample_sets_the_scale_but_every_row_counts_for_gaps_and_dates(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MOST_FITTED", 100)
    features = load_file(tmp_path / "a.csv", table(700) + "700,,k1,2030-01-01,s1,no\n", "tabular").schema.fields[
        "features"
    ]
    parts = dict(zip(features.columns, features.parts))
    assert parts["price"].has_gaps and parts["price"].mean == pytest.approx(49.5, abs=9)
    assert np.datetime64(int(parts["day"].last), "s") == np.datetime64("2030-01-01")


def test_memory_does_not_grow_with_a_text(tmp_path, monkeypatch):
    shrink(monkeypatch, chunk=1 << 14, piece=1 << 14, large=1 << 16)
    put(tmp_path / "a.txt", "to be or not to be\n" * 1_000_000)
    tracemalloc.start()
    try:
        dataset = load_file(tmp_path / "a.txt", None, "text", valid_fraction=0.1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(dataset.splits["train"].values["chars"]) == 17_100_000 > 2 * peak


def test_with_a_full_disk_data_stays_in_memory_and_the_user_is_told(tmp_path, monkeypatch, capsys):
    def fingerprint():
        return load_file(tmp_path / "a.csv", None, "tabular", valid_fraction=0.2).fingerprint

    put(tmp_path / "a.csv", table(700))
    expected, limits = fingerprint(), resource.getrlimit(resource.RLIMIT_FSIZE)
    shrink(monkeypatch)
    spill._stays_in_memory.cache_clear()
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        found = fingerprint()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == expected and capsys.readouterr().err.count("set TREADLE_CACHE") == 1
