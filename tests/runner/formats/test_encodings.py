import gzip

import pytest

from ops.base.errors import InputError
from runner.base import files, text
from runner.base.text import lines, read_text
from tests.runner.data.samples import put

WESTERN = "Un café, s\u2019il vous plaît.\nGrüße für 5 €\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, newline, pack):
    assert read_text(put(tmp_path / "a", pack(WESTERN.replace("\n", newline).encode(encoding)))) == WESTERN


@pytest.mark.parametrize(
    ("sample", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("今天天气很好", "gbk"),
        ("良い映画です", "shift_jis"),
        ("Zażółć gęślą jaźń, żółw łąką", "cp1250"),
    ],
)
def test_another_code_page_is_refused_until_it_is_named(tmp_path, sample, encoding):
    path = put(tmp_path / "a", f"first\n{sample}".encode(encoding))
    with pytest.raises(InputError, match=r"a:2: .*data\.encoding"):
        read_text(path)
    assert read_text(path, encoding) == f"first\n{sample}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("café déjà\n".encode() + b"\xe9", ":2: this is not valid UTF-8"),
        (b"PK\x03\x04rest", "Excel"),
        (b"a good line of text\nb\0c", ":2: it holds a NUL"),
        (gzip.compress(b"abc" * 100)[:-9], "cut short"),
    ],
)
def test_what_is_not_text_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_text(put(tmp_path / "a", content))


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_UNPACKED", 1 << 20)
    with pytest.raises(InputError, match="unpacks to more than 1 MB"):
        read_text(put(tmp_path / "a.gz", gzip.compress(b"a" * (3 << 20))))


@pytest.mark.parametrize("sample", ["", "a", "a\n", "\n\n", "abc\n\nd\u2028e\x0cf\ng\n\n", "abc\nd"])
def test_lines_split_at_line_feeds_alone(sample, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 2)
    assert list(lines(sample)) == (sample.removesuffix("\n").split("\n") if sample else [])
