import gzip
import hashlib
import io
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.load import load
from runner.data.named.catalogue import CATALOGUE, Published, Remote
from runner.data.pretrained.vectors import read_vectors
from runner.fields.schema import Vocabulary
from tests.runner.data.samples import config_of, decoded, put

TREES = {"train": b"(1 (2 a) (2 b))\n", "test": b"(1 (2 b) (2 a))\n"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            body = served.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.requests, served.url = {}, [], f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def toy(server, monkeypatch):
    """A named set in a zip archive on the test's own server."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for name, content in TREES.items():
            opened.writestr(f"trees/{name}.txt", content)
    server.files["/toy.zip"] = archive.getvalue()
    splits = {
        name: (Remote(f"toy/{name}.txt", hashlib.sha256(content).hexdigest(), f"{server.url}/toy.zip", f"{name}.txt"),)
        for name, content in TREES.items()
    }
    monkeypatch.setitem(CATALOGUE, "toy", Published(splits))
    return lambda root, **options: load(config_of("sst", source="toy", valid_fraction=0, **options), root)


@pytest.mark.parametrize("given", [True, False])
def test_a_set_downloads_once(toy, server, tmp_path, capsys, given):
    root = tmp_path / ("data" if given else "cache/treadle/data")
    for _ in range(2):
        dataset = toy(root if given else None)
        assert (decoded(dataset, "words", "test"), dataset.notes) == ([["b", "a"]], [])
    assert server.requests == ["/toy.zip"]
    assert sorted(path.name for path in root.rglob("*")) == ["test.txt", "toy", "train.txt"]
    assert "Downloading train.txt" in capsys.readouterr().err


def test_the_hash_is_of_the_unpacked_content(toy, server, tmp_path):
    server.files |= {f"/toy/{name}.txt": gzip.compress(content, 1) for name, content in TREES.items()}
    assert decoded(toy(tmp_path / "data", mirror=server.url), "words") == [["a", "b"]]


@pytest.mark.parametrize(("body", "message"), [(b"(1 (2 x) (2 y))", "checksum"), (b"", "status 404")])
def test_a_failed_download_keeps_nothing_and_says_what_to_put_where(toy, server, tmp_path, body, message):
    server.files["/toy/train.txt"] = body
    with pytest.raises(InputError, match=message) as caught:
        toy(tmp_path / "data", mirror=server.url)
    assert f"{tmp_path}/data/toy/test.txt  from {server.url}/toy.zip" in caught.value.message
    assert list((tmp_path / "data").iterdir()) == []


def test_a_server_that_hangs_up(toy, server, tmp_path):
    server.RequestHandlerClass.do_GET = lambda self: None
    with pytest.raises(InputError, match=r"can't be reached.*Put these files"):
        toy(tmp_path / "data")


def test_a_changed_local_copy_is_reported(toy, tmp_path):
    toy(tmp_path)
    put(tmp_path / "toy/train.txt", TREES["train"] * 2)
    assert "differs from the published file" in toy(tmp_path).notes[0]


def test_a_set_with_no_download(tmp_path):
    with pytest.raises(InputError, match=f"(?s)no direct download.*{tmp_path}/atis/train.txt.*atis/test.txt"):
        load(config_of("atis"), tmp_path)


def test_digits():
    dataset = load(config_of("digits"))
    assert [split.count for split in dataset.splits.values()] == [1258, 180, 359]
    assert dataset.splits["train"].values["pixels"].max() == 1
    assert dataset.image("valid", "example", 0).shape == (1, 8, 8)
    assert dataset.place("test", "example", 358).startswith("example 17")


@pytest.fixture
def shared(data_root, server):
    """The mirror is the test's own empty server, so a missing file never reaches the network."""
    return lambda name, **options: load(config_of(name, mirror=server.url, **options), data_root)


@pytest.mark.parametrize(
    ("name", "field", "examples", "rows", "classes"),
    [
        ("shakespeare", "chars", [1], [1_115_394], {"chars": 66}),
        ("ud_ewt", "words", [12_544, 2001, 2077], [204_577, 25_147, 25_094], {"tags": 17, "relations": 51}),
        ("atis", "words", [4978, 893], [56_591, 9198], {}),
        ("sick", "score", [4500, 500, 4927], [4500, 500, 4927], {"label": 3}),
        ("snli", "label", [1022, 9842, 9824], [1022, 9842, 9824], {"label": 3}),
        ("mnist", "image", [60_000, 10_000], [60_000, 10_000], {"label": 10}),
    ],
)
def test_published_counts(shared, name, field, examples, rows, classes):
    dataset = shared(name, **({"valid_fraction": 0} if len(examples) < 3 else {}))
    assert [split.count for split in dataset.splits.values()] == examples
    assert [len(split.values[field]) for split in dataset.splits.values()] == rows
    assert {label: dataset.schema.shapes[label].classes for label in classes} == classes
    assert not any("differs" in note for note in dataset.notes)
    if name == "ud_ewt":
        assert sum(run.count("_") for run in decoded(dataset, "words")) == 5
    if name == "atis":
        assert len(set(dataset.splits["test"].unseen["tags"])) == 6
    if name == "sick":
        assert Counter(decoded(dataset, "label", "test")) == {"NEUTRAL": 2793, "ENTAILMENT": 1414, "CONTRADICTION": 720}
        assert dataset.schema.fields["premise"].vocabulary == dataset.schema.fields["hypothesis"].vocabulary
    if name == "snli":
        assert np.diff(dataset.splits["test"].offsets["hypothesis_tree"]).min() == 1
        assert "skipped 176 rows" in dataset.notes[-1]


def test_sst_and_its_glove_vectors(shared, data_root):
    dataset = shared("sst")
    assert [len(split.values["words"]) for split in dataset.splits.values()] == [163_563, 21_274, 42_405]
    assert [len(split.values["labels"]) for split in dataset.splits.values()] == [318_582, 41_447, 82_600]
    train, vocabulary = dataset.splits["train"], dataset.schema.fields["words"].vocabulary
    assert np.bincount(train.values["labels"][train.offsets["tree"][1:] - 1]).tolist() == [1092, 2218, 1624, 2322, 1288]
    assert "8\xa01\\/2" in vocabulary
    ids, _ = read_vectors("glove/glove.6B.50d.sst.txt", vocabulary, 50, data_root)
    assert np.isin(train.values["words"], ids).mean() > 0.987


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_vectors_prefer_the_exact_word_and_undo_escapes(tmp_path, encoding):
    content = "6 2\r\nthe 1 1\r\nThe 2 2e0\r\n( 3 3\r\na/b 4 4\r\n. . . 9 9\r\ncafé 5 5 \r\n\r\n"
    vocabulary = Vocabulary(["The", "THE", "-LRB-", "absent", "A\\/b", "café", "."])
    ids, matrix = read_vectors(put(tmp_path / "v", content.encode(encoding)), vocabulary, 2, None)
    assert (ids.tolist(), matrix[:, 1].tolist()) == ([0, 1, 2, 4, 5], [2, 1, 3, 4, 5])


@pytest.mark.parametrize(
    ("content", "message"), [("b 1 2 3", "v:1: this vector has 3"), ("b 1 2\na 1 nan", "v:2: "), ("b 1 2", "none of")]
)
def test_bad_vectors(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_vectors(put(tmp_path / "v", content), Vocabulary(["a"]), 2, None)
