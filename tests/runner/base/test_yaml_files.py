import random

import pytest

from ops.base.errors import InputError
from runner.base import yaml_files
from runner.base.yaml_files import line_of, load_yaml, parse_yaml

TEXT = "# café\nname: données\nmodel:\n  size: 3\n  formula: |\n    a\n    b\n"
DATA = {"name": "données", "model": {"size": 3, "formula": "a\nb\n"}}


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n  ", "\n\u00a0\u00a0").encode(),
        TEXT.replace(": ", ":\u00a0").encode(),
        (TEXT + "\n\n---\n").encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    (path := tmp_path / "a.yaml").write_bytes(saved)
    assert load_yaml(path) == DATA
    assert (line_of(path, "model.size"), line_of(path, "model.absent"), line_of(path, "absent")) == (4, 3, None)


def test_words_keep_their_meaning():
    data = parse_yaml("{on: no, 1: 1e-3, a: 007, b: 1:30, c: 2024-01-02, d: '5', e: 10_000, f: Null}", "f").data
    assert data == {"on": "no", "1": 0.001, "a": "007", "b": "1:30", "c": "2024-01-02", "d": "5", "e": 10000, "f": None}


def test_an_anchor_may_be_used_again():
    assert parse_yaml("[&a 1, *a, &a 2, *a]", "f").data == [1, 1, 2, 2]


def test_aliases_are_separate_copies_and_merge():
    data = parse_yaml("a: &a {x: 1, y: 2}\nb: *a\nc: {<<: *a, y: 3}", "f").data
    assert data["b"] == data["a"] and data["b"] is not data["a"]
    assert data["c"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a: 1\nb: 2\na: 3", "f:3: 'a' is already set on line 1"),
        ("```yaml\na: 1\n```", "f:1: .*Remove the ```"),
        ("a:\n\tb: 1", "f:2: .*not tabs"),
        ('a: "C:\\Users\\me"', "f:1: .*single quotes"),
        ("a: [1\nb: 2", "f:2: .*starts on line 1"),
        ("a: 1\n---\nb: 2", "f:2: a second document"),
        ("a: !!python/object/apply:print [x]", "f:1: the tag"),
        ("a: &a [*a]", "f:1: .*complete &a"),
        ("a: 1\nb: \x07", "f:2: .*control character"),
        (BOMB, "more than 200,000 values"),
        (CHAIN, "nested more than"),
        ("[" * 100_000, "nest(ed|ing)"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "f")


def test_size_limit(tmp_path):
    (path := tmp_path / "a.yaml").write_text("#" * (yaml_files.MAX_BYTES + 1))
    with pytest.raises(InputError, match="at most 2,000,000 bytes"):
        load_yaml(path)


def test_any_text_gives_data_or_a_message():
    pieces = [*"[]{}:,-?|>'\"#\n\t ", ": ", "\n  ", "a", "1", "1_", "&a ", "*a", "<<", "!!int ", "---", "é", "\\", "%"]
    generator, read = random.Random(0), 0
    for _ in range(3000):
        try:
            parse_yaml("".join(generator.choices(pieces, k=generator.randint(1, 12))), "f")
            read += 1
        except InputError as error:
            assert error.message.startswith("f:")
    assert 100 < read < 2900
