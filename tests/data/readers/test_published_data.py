"""Publishers' own files and TFDS, on small files written here in their formats."""

import gzip
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from scipy.io import savemat

import keras_pscaps as kp

LABELS = np.arange(10, dtype=np.uint8)


def write_idx(folder, pack=bytes, suffix=""):
    images = noise(10, 28, 28, 1)
    for prefix in ("train", "t10k"):
        for name, array in (("images-idx3", images[..., 0]), ("labels-idx1", LABELS)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{prefix}-{name}-ubyte{suffix}").write_bytes(pack(header + array.tobytes()))
    return images


def write_gzipped_idx(folder):
    return write_idx(folder, gzip.compress, ".gz")


def write_cifar(folder):
    images = noise(10, 32, 32, 3)
    rows = [
        bytes([y]) + b"".join(x[..., c].tobytes() for c in range(3))
        for x, y in zip(images, LABELS, strict=True)
    ]
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        (folder / f"{name}.bin").write_bytes(b"".join(rows))
    return images


def write_svhn(folder):
    images = noise(10, 32, 32, 3)
    for split in ("train", "test"):
        content = {"X": np.stack(images, axis=-1), "y": np.array([[10, *range(1, 10)]]).T}
        savemat(folder / f"{split}_32x32.mat", content)
    return images


def write_stl(folder):
    images = noise(10, 96, 96, 3)
    for split in ("train", "test"):
        (folder / f"{split}_X.bin").write_bytes(b"".join(x.tobytes("F") for x in images))
        (folder / f"{split}_y.bin").write_bytes((LABELS + 1).tobytes())
    return images


WRITERS = [
    ("mnist", write_idx),
    ("fashion_mnist", write_gzipped_idx),
    ("cifar10", write_cifar),
    ("svhn", write_svhn),
    ("stl10", write_stl),
]


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_publishers_files(name, write, tmp_path):
    (folder := tmp_path / name).mkdir()
    images = write(folder)
    for data in (kp.load_dataset(folder), kp.load_dataset(name, data_dir=tmp_path)):
        assert data.name == name
        np.testing.assert_array_equal(data.arrays("test")[0], images)
        np.testing.assert_array_equal(data.arrays("test")[1], LABELS)
    victim = max(folder.iterdir(), key=lambda file: file.stat().st_size)
    victim.write_bytes(victim.read_bytes()[:-50])
    with pytest.raises(kp.InputError, match=f"{victim.name} is .*truncated"):
        kp.load_dataset(folder)
    victim.unlink()
    with pytest.raises(kp.InputError, match="lacks"):
        kp.load_dataset(folder)


def test_cifar_archive_but_never_its_pickles(tmp_path):
    (folder := tmp_path / "unpacked").mkdir()
    images = write_cifar(folder)
    with tarfile.open("cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(folder, "cifar-10-batches-bin")
    np.testing.assert_array_equal(
        kp.load_dataset("cifar-10-binary.tar.gz").arrays("test")[0], images
    )
    Path("python").mkdir()
    Path("python/data_batch_1").touch()
    with pytest.raises(kp.InputError, match="binary version"):
        kp.load_dataset("python")


def test_debians_folder_of_fashion_mnist_is_found(tmp_path):
    (tmp_path / "fashion-mnist").mkdir()
    write_gzipped_idx(tmp_path / "fashion-mnist")
    assert kp.load_dataset("fashion_mnist", data_dir=tmp_path).class_names[9] == "Ankle boot"


@pytest.mark.slow
def test_tfds_data_prepared_on_disk(tmp_path):
    import tensorflow_datasets as tfds

    images = noise(6, 9, 11, 3)
    examples = [(i, {"image": image, "label": i % 2}) for i, image in enumerate(images)]
    features = {
        "image": tfds.features.Image(shape=(None, None, 3)),
        "label": tfds.features.ClassLabel(names=["no", "yes"]),
    }
    tfds.dataset_builders.store_as_tfds_dataset(
        "own_set",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": examples, "test": examples[:2]},
        data_dir=tmp_path / "prepared",
    )
    data = kp.load_dataset("own_set", data_dir=tmp_path / "prepared")
    assert data.class_names == ["no", "yes"]
    loaded = {x.tobytes(): y for x, y in zip(*data.arrays("train"), strict=True)}
    assert loaded == {image.tobytes(): i % 2 for i, image in enumerate(images)}


@pytest.mark.slow
def test_tfds_own_mnist_builder(tmp_path, monkeypatch, capsys):
    """TFDS's real preparation and reading, with the download alone replaced by local files."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.image_classification import mnist

    images = write_idx(tmp_path)
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 10)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 10)
    monkeypatch.setattr(
        tfds.download.DownloadManager,
        "download_and_extract",
        lambda _, urls: {key: tmp_path / Path(url).stem for key, url in urls.items()},
    )
    loaded, labels = kp.load_dataset("mnist", data_dir=tmp_path / "prepared").arrays("test")
    np.testing.assert_array_equal(loaded, images[labels])
    assert sorted(labels) == list(range(10))
    assert capsys.readouterr().out == ""


def test_offline_error_says_which_files_go_where(monkeypatch):
    import tensorflow_datasets as tfds

    def unreachable(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(tfds.download.DownloadManager, "download", unreachable)
    files = r"no route.*train_32x32\.mat and test_32x32\.mat in shelf"
    with pytest.raises(kp.InputError, match=files):
        kp.load_dataset("svhn", data_dir="shelf")


@pytest.mark.parametrize("source", ["mnits", "./missing", "labels.csv"])
def test_unknown_sources_list_the_names(source):
    with pytest.raises(kp.InputError, match="mnist, fashion_mnist"):
        kp.load_dataset(source)
