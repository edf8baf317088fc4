"""Damaged files end in valid arrays or in an InputError. TREADLE_FUZZ=100 runs a hundred times as many."""

import gzip
import io
import os
import random

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.load import load
from runner.data.predictions import Prediction
from runner.formats.trees import from_heads
from tests.runner.data.samples import config_of, put, read_input, write
from tests.runner.formats.test_arrays import IMAGES, idx
from tests.runner.formats.test_conll import QUIRKS
from tests.runner.formats.test_trees import STEPS

ROUNDS = 150 * int(os.environ.get("TREADLE_FUZZ", "1"))
PIECES = [
    *(bytes([code]) for code in b'()\t\n ,;"_#-.019[]{}:\\\0\xff'),
    b"\n\n",
    b"null",
    b"1e999",
    b"[]",
    "²é".encode(),
]
MIXED = {
    "x": {"type": "number", "optional": True},
    "steps": {"type": "numbers"},
    "words": {"type": "tokens", "heads": "heads"},
}


def npz():
    buffer = io.BytesIO()
    np.savez(buffer, image=IMAGES.astype("f4"), label=[1, 2, 1, 2])
    return buffer.getvalue()


CASES = {
    "a.trees": ("sst", None, "(3 (2 a) (4 (1 b) (2 c) (2 (1 d))))\n( (1\n (2 e) (0 f)) )\n"),
    "b.trees": ("sst", {"nodes": {"type": "node_tokens", "of": "tree"}}, "(3 (2 a) (4 b))\n(1 (2 e) (0 f))\n"),
    "a.conllu": ("ud_ewt", None, QUIRKS),
    "a.conll": ("atis", None, "a\tO\nb\tB-x\n\nc\tO\n"),
    "images.idx": ("mnist", None, idx(IMAGES)),
    "images.idx.gz": ("mnist", None, gzip.compress(idx(IMAGES), mtime=0)),
    "a.npz": ("mnist", None, npz()),
    "steps.tsv": (None, STEPS, "tokens\tsteps\na b c\tS S S REDUCE 3\nd e\t0 0 1\n"),
    "a.csv": ("table", MIXED, 'text,label,x,steps,words,heads\n"a, b",c,1.5,1 2,a b,0 1\nd,e,,"[3]","[\'c\']",0\n'),
    "a.jsonl": (
        "table",
        MIXED,
        '{"text":"a","label":1,"x":[1,2],"steps":[[1],[2]],"words":["a",1],"heads":[0,1]}\n' * 2,
    ),
}


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        piece = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), data[other : other + 9]])
        data[start : start + rng.choice([0, 1, len(piece), 6])] = piece
    return bytes(data)


def check_valid(examples, schema):
    """What the kernels take for granted."""
    rows = {"example": examples.count}
    for name, level in examples.levels.items():
        if level.parent:
            offsets = examples.offsets[name]
            assert len(offsets) == rows[level.parent.name] + 1 and offsets[0] == 0 and (np.diff(offsets) > 0).all()
            rows[name] = offsets[-1]
    for name, values in examples.values.items():
        shape = schema.shapes[name]
        assert values.shape == (rows[shape.level.name], *shape.dims)
        assert not np.isinf(values).any() if shape.dims else values.min() >= -2 and values.max() < shape.classes
    for name, parents in examples.parents.items():
        trees = np.split(parents, examples.offsets[name][1:-1])
        assert all(from_heads([str(parent + 1) for parent in tree]) == tree.tolist() for tree in trees)
        if leaves := examples.levels[name].leaves:
            assert [len(tree) - len(set(tree)) + 1 for tree in trees] == np.diff(examples.offsets[leaves.name]).tolist()


@pytest.mark.parametrize("file", CASES)
def test_damaged_files(tmp_path, file):
    name, fields, content = CASES[file]
    content = content.encode() if isinstance(content, str) else content
    put(tmp_path / "labels.idx", idx(np.zeros(4, np.uint8)))
    path = put(tmp_path / file, content)
    configs = [config_of(name, fields, train=path, binarize=binarize) for binarize in (False, True)]
    schema = load(configs[0], tmp_path).schema
    targets = [field for field in ("label", "labels", "tags") if field in schema.fields]
    rng, refused = random.Random(file), 0
    for _ in range(ROUNDS):
        put(tmp_path / file, damage(content, rng))
        config = rng.choice(configs)
        try:
            dataset = load(config, tmp_path)
            check_valid(dataset.splits["train"], dataset.schema)
        except InputError as error:
            assert file in error.message or "labels.idx" in error.message
            refused += 1
        try:
            encoded, results = read_input(config, schema, path, targets)
            check_valid(encoded.examples, schema)
            for target in targets:
                offsets = encoded.examples.offsets.get(schema.shapes[target].level.name)
                ids = np.zeros(encoded.examples.count if offsets is None else offsets[-1], int)
                output = tmp_path / rng.choice(["o.csv", "o.jsonl", "o.txt", "o.conllu"])
                write(output, results({"loss": Prediction(target, ids)}))
        except InputError:
            pass
    assert 0 < refused < ROUNDS
