"""Users' folders, tables and arrays, and the batches made from them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import make_class_folders, noise, save_image

import keras_pscaps as kp
from keras_pscaps.data import store
from keras_pscaps.data.augment import Augmentation
from keras_pscaps.data.decode import cover, open_image


def sizes(data):
    return {name: len(split) for name, split in data.splits.items()}


def contents(data, split):
    return sorted(image.tobytes() for image in data.arrays(split)[0])


def test_folders_get_a_seeded_stratified_split(folders):
    for junk in ("cat/.DS_Store", "cat/._0.png", "dog/Thumbs.db", "dog/notes.txt", "README"):
        (folders / junk).write_bytes(b"junk")
    for hidden in (".git", "__MACOSX", "owl/.ipynb_checkpoints"):
        save_image(folders / hidden / "a.png", noise(3, 3, 3))
    (folders / "cat/0.png").rename(folders / "cat/no extension")
    (folders / "owl").rename(folders / "e\u0301 猫")
    data = kp.load_dataset(folders, validation_split=0.1)
    assert (data.class_names, data.input_shape) == (["cat", "dog", "é 猫"], (12, 12, 1))
    assert sizes(data) == {"train": 21, "validation": 3, "test": 6}
    assert np.bincount(data.arrays("test")[1]).tolist() == [2, 2, 2]
    assert len({image for split in data.splits for image in contents(data, split)}) == 30
    assert contents(kp.load_dataset(folders), "test") == contents(data, "test")
    assert contents(kp.load_dataset(folders, seed=1), "test") != contents(data, "test")


def test_split_folders_in_any_case(tmp_path):
    for name, count in {"Train": 4, "VAL": 1, "test": 2}.items():
        make_class_folders(tmp_path / "set" / name, per_class=count)
    shutil.rmtree("set/test/cat")
    data = kp.load_dataset("set", validation_split=0.5)
    assert sizes(data) == {"train": 12, "validation": 3, "test": 4}
    assert data.arrays("test")[1].tolist() == [1, 1, 2, 2]
    save_image(tmp_path / "set/test/yak/a.png", noise(12, 12, 1))
    with pytest.raises(kp.InputError, match=r"no training image: \['yak'\]"):
        kp.load_dataset("set")


def test_a_class_may_be_called_train(tmp_path):
    assert kp.load_dataset(make_class_folders(tmp_path / "v", ("bus", "train"))).num_classes == 2


def test_mixed_sizes_and_colours(folders):
    save_image(folders / "cat/wide.jpg", noise(40, 90, 3))
    assert kp.load_dataset(folders, image_size=(8, 16)).input_shape == (8, 16, 3)
    with pytest.warns(UserWarning, match="--image-size"):
        assert kp.load_dataset(folders, channels=1).input_shape == (12, 12, 1)


def test_corrupt_files_are_named_or_skipped(folders):
    (folders / "cat/cut.png").write_bytes((folders / "cat/0.png").read_bytes()[:80])
    (folders / "dog/empty.jpg").touch()
    with pytest.raises(kp.InputError, match=r"(?s)--skip-corrupt.*cut\.png.*empty\.jpg"):
        kp.load_dataset(folders)
    with pytest.warns(UserWarning, match="Skipped 2"):
        assert sizes(kp.load_dataset(folders, skip_corrupt=True)) == {"train": 24, "test": 6}


def test_later_pages_and_a_raw_twin_are_named(folders):
    pages = [open_image(folders / "cat/0.png")] * 2
    pages[0].save(folders / "dog/scan.tif", save_all=True, append_images=pages[1:])
    (folders / "cat/0.CR3").write_bytes(b"\0\0\0\x18ftypcrx " + bytes(40))
    with pytest.warns(UserWarning) as said:
        assert sizes(kp.load_dataset(folders, test_split=0)) == {"train": 31}
    assert [Path(str(one.message).split()[-1]).name for one in said] == ["scan.tif", "0.CR3"]


def test_empty_and_single_classes(folders, tmp_path):
    (folders / "yak").mkdir()
    with pytest.raises(kp.InputError, match="'yak' is empty"):
        kp.load_dataset(folders)
    with pytest.raises(kp.InputError, match="single class"):
        kp.load_dataset(make_class_folders(tmp_path / "one", ["cat"]))
    with pytest.raises(kp.InputError, match="no class folders"):
        kp.load_dataset(folders / "cat")


def test_data_past_the_memory_limit_streams_from_disk(folders, monkeypatch):
    side = 40
    monkeypatch.setattr(store, "MEMORY_LIMIT_BYTES", 12 * side**2)
    streamed = kp.load_dataset(folders, test_split=0, image_size=side).split("train")
    assert isinstance(streamed.images, store.DiskImages)
    rows = np.array([29, 0, 14])
    expected = [cover(open_image(file), (side, side, 1)) for file in streamed.files[rows]]
    np.testing.assert_array_equal(streamed.images[rows], expected)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,label\ncat/0.png,é\ndog/1.png,b\n", "utf-8"),
        ("cat/0.png,é\ndog/1.png,b", "utf-8-sig"),
        (
            "sep=;\r\nMy photos;;\r\nId;Label ;File\r\n1; é;cat\\0.png\r\n;;\r\n2;b;dog\\1.png\r\n",
            "utf-8",
        ),
        ('Class\tPath\tNote\r"é"\t"cat/0.png"\t"a, b"\rb\tdog/1.png\t\r', "utf-8"),
    ],
)
def test_tables_as_spreadsheets_save_them(folders, text, encoding):
    (folders / "labels.csv").write_bytes(text.encode(encoding))
    data = kp.load_dataset(folders / "labels.csv", test_split=0)
    images, labels = data.arrays("train")
    assert [data.class_names[label] for label in labels] == ["é", "b"]
    assert images[0, 5].min() == images[1, :, 5].min() == 255


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_table_in_another_encoding_is_told_how_to_be_saved(folders, encoding):
    (folders / "labels.csv").write_bytes("cat/0.png,é\ndog/1.png,b".encode(encoding))
    with pytest.raises(kp.InputError, match=r"labels\.csv is not text in UTF-8.*CSV UTF-8"):
        kp.load_dataset(folders / "labels.csv")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cat/3.png,", "line 4 lacks"),
        ("cat/lost.png,a", "line 4: there is no file"),
        ("cat/0.png,dog", "repeats the file of line 2"),
        ("cat/3.png,Cat", "differ only in case"),
        ("cat/3.png,big,cat", "more cells"),
    ],
)
def test_bad_tables(folders, rows, message):
    (folders / "labels.csv").write_text(f"file,label\ncat/0.png,cat\ndog/1.png,dog\n{rows}")
    with pytest.raises(kp.InputError, match=message):
        kp.load_dataset(folders / "labels.csv")


@pytest.mark.parametrize(
    "text", [",file,label\n0,1.png,a\n1,0.png,b", "id,label\n1,0\n0,1", "1.png,0\n0.png,1"]
)
def test_numbers_that_name_images_too_are_not_taken_for_the_files(text):
    for number in range(2):
        save_image(Path(f"{number}.png"), noise(4, 4, 1, seed=number))
    Path("labels.csv").write_text(text)
    split = kp.load_dataset("labels.csv", test_split=0).split("train")
    assert (split.files.tolist(), split.labels.tolist()) == (["1.png", "0.png"], [0, 1])
    Path("labels.csv").write_text("1,0\n0,1")
    with pytest.raises(kp.InputError, match="either column 1 or column 2"):
        kp.load_dataset("labels.csv")


def test_table_with_a_split_column(folders):
    rows = ["file,label,split", "cat/0.png,10,train", "dog/1.png,9.0,Train", "cat/3.png,10,test"]
    (folders / "labels.csv").write_text("\n".join(rows))
    data = kp.load_dataset(folders / "labels.csv")
    assert (data.class_names, sizes(data)) == (["9", "10"], {"train": 2, "test": 1})


def test_npz_forms():
    images, labels = noise(10, 5, 7), np.arange(10) % 2
    np.savez(
        "a.npz",
        x_train=images,
        y_train=np.eye(2)[labels],
        x_test=images[:2],
        y_test=[[0], [1]],
        class_names=["p", "q"],
    )
    data = kp.load_dataset("a.npz")
    assert (data.class_names, data.input_shape) == (["p", "q"], (5, 7, 1))
    assert data.arrays("train")[1].tolist() == labels.tolist()
    np.savez("b.npz", images=images / 255, labels=np.array(["q", "p"])[labels])
    loaded, numbers = kp.load_dataset("b.npz", test_split=0).arrays("train")
    np.testing.assert_array_equal(loaded[..., 0], images)
    np.testing.assert_array_equal(numbers, 1 - labels)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([Trap()]), "y": [0]}, "never loaded"),
        ({"pictures": noise(2, 4, 4)}, "x_train and y_train"),
        ({"x": noise(2, 3, 8, 8), "y": [0, 1]}, "transpose"),
        ({"x": noise(3, 4, 4), "y": [0, 1]}, "3 train images and 2 labels"),
        ({"x": noise(2, 4, 4), "y": [-1, 1]}, "from 0"),
        ({"x": noise(2, 4, 4) - 128.0, "y": [0, 1]}, "not normalised"),
    ],
)
def test_bad_npz(arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(kp.InputError, match=message):
        kp.load_dataset("bad.npz")
    assert not Path("unpickled").exists()


def test_embedded_sample(sample):
    assert np.bincount(sample.arrays("train")[1]).tolist() == [400] * 10
    assert np.bincount(sample.arrays("test")[1]).tolist() == [100] * 10
    image, label = next(iter(sample.test))
    assert (image.shape, image.dtype.name, label.shape) == ((28, 28, 1), "uint8", ())
    assert sample.validation is None


def test_batches_show_each_image_once_in_a_new_order_each_pass(folders):
    data = kp.load_dataset(folders)

    def one_pass(batches):
        return [image.tobytes() for images, _ in batches.as_numpy_iterator() for image in images]

    batches = data.batches("train", 7, augment=False)
    first, second = one_pass(batches), one_pass(batches)
    assert len(batches) == 4
    assert first != second
    assert sorted(first) == sorted(second) == contents(data, "train")
    assert one_pass(data.batches("train", 7, augment=False)) == first
    assert sorted(one_pass(data.batches("train", 7, recipe="paper"))) != sorted(first)
    assert sorted(one_pass(data.batches("test", 7))) == contents(data, "test")


def test_augmentation_shifts_over_black_and_flips():
    images = np.zeros((400, 9, 9, 1), np.uint8)
    images[:, 4, 2] = 255
    rng = np.random.default_rng(0)

    def places(augmentation):
        _, rows, columns, _ = np.nonzero(augmentation(images, rng))
        assert len(rows) == 400
        return set(rows), set(columns)

    assert places(Augmentation(crop_padding=1)) == ({3, 4, 5}, {1, 2, 3})
    assert places(Augmentation(flip=True)) == ({4}, {2, 6})
    assert places(Augmentation(canvas=11 / 9)) == ({4, 5, 6}, {2, 3, 4})
    erased = (Augmentation(cutout=1 / 3)(np.ones_like(images), rng) == 0).sum(axis=(1, 2, 3))
    assert (erased.min(), erased.max()) == (4, 9)
