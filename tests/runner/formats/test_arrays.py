import gzip
import io
import struct
import zipfile

import numpy as np
import pytest

from ops.base.errors import InputError
from tests.runner.data.samples import decoded, load_file, put

IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)


def idx(array, code=0x08):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_images_stay_bytes_and_find_their_labels(tmp_path, pack):
    put(tmp_path / "my-labels-idx1-ubyte.gz", gzip.compress(idx(np.array([300, 1, 1, 2], ">i2"), 0x0B)))
    dataset = load_file(tmp_path / "my-images-idx3-ubyte", pack(idx(IMAGES)), "mnist")
    train = dataset.splits["train"]
    np.testing.assert_array_equal(train.values["image"], IMAGES[:, None], strict=True)
    assert train.scaling == {"image": (0, 1 / 255)}
    assert decoded(dataset, "label") == ["300", "1", "1", "2"]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx(IMAGES)[:-1], 4, "cut short"),
        (gzip.compress(idx(IMAGES) + b"x"), 4, "doesn't match its header"),
        (gzip.compress(struct.pack(">4I", 2051, 2**31, 2**31, 28)), 4, "unpacks to more than"),
        (b"hello", 4, "not an IDX file"),
        (idx(IMAGES), 3, "image has 4, label has 3"),
        (idx(IMAGES), None, "labels are missing"),
    ],
)
def test_bad_idx(tmp_path, images, labels, message):
    if labels:
        put(tmp_path / "labels.idx", idx(np.zeros(labels, np.uint8)))
    with pytest.raises(InputError, match=message):
        load_file(tmp_path / "images.idx", images, "mnist")


def test_npz_with_channels_last_sequences_and_a_nan(tmp_path):
    rng = np.random.default_rng(0)
    image, steps = rng.random((3, 8, 6, 3), np.float32), rng.integers(9, size=(3, 5, 2))
    image[1, 0, 0, 0] = np.nan
    np.savez(tmp_path / "a.npz", image=image, label=[0.0, 1.0, 2.0], steps=steps)
    dataset = load_file(tmp_path / "a.npz", None, "mnist", {"steps": {"type": "numbers"}})
    np.testing.assert_array_equal(dataset.splits["train"].values["image"], image[[0, 2]].transpose(0, 3, 1, 2))
    assert decoded(dataset, "steps") == steps[[0, 2]].tolist()
    assert decoded(dataset, "label") == ["0", "2"]
    assert "skipped 1 row (line 2)" in dataset.notes[1]


def test_npz_never_unpickles(tmp_path):
    np.savez(tmp_path / "a.npz", image=IMAGES, label=np.array([{}, {}, {}, {}], object))
    with pytest.raises(InputError, match="pickled objects"):
        load_file(tmp_path / "a.npz", None, "mnist")


def test_npz_whose_header_claims_more_than_it_holds(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("image.npy", header.getvalue())
    with pytest.raises(InputError, match="shorter than its header"):
        load_file(tmp_path / "a.npz", None, "mnist")


def test_images_from_the_columns_of_a_table(tmp_path):
    image = {"column": "p*", "shape": [1, 2, 2], "scale": 0.5}
    dataset = load_file(tmp_path / "a.csv", "label,p0,p1,p2,p3\n7,0,2,4,6\n", "mnist", {"image": image})
    assert decoded(dataset, "image") == [[[[0, 1], [2, 3]]]]
    with pytest.raises(InputError, match=r"data.fields.image.shape="):
        load_file(tmp_path / "a.csv", None, "mnist", {"image": {"column": "p*"}})
