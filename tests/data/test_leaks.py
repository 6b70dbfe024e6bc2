"""Copies of a training image, and the frames beside it in a clip, are never scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from labelled_sets import voc, write
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data.kin import Kin
from keras_pscaps.data.provenance import Manifest, for_run, without_leaks, without_trained


def scene(seed, shift=0):
    """A view of 80×40 on a smooth landscape."""
    landscape = Image.fromarray(noise(4, 16, 3, seed=seed)).resize((320, 40))
    return landscape.crop((shift, 0, shift + 80, 40))


def save(path, image, boxed=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    if boxed:
        write(Path(path).with_suffix(".xml"), voc(Path(path).name))


def files(data, split):
    return [Path(file).stem for file in data.splits[split].files]


def test_a_drawn_split_keeps_copies_together():
    for seed in range(12):
        name = f"d/{seed % 2}/{'abcdefghijkl'[seed]}"
        save(f"{name}.png", scene(seed))
        save(f"{name} small.jpg", scene(seed).resize((60, 30)))
    for seed in range(3):
        data = kp.load_dataset("d", image_size=4, seed=seed, test_split=0.3)
        trained, tested = ({stem[0] for stem in files(data, name)} for name in ("train", "test"))
        assert (len(tested), trained & tested) == (4, set())


def test_arrays_keep_copies_together():
    np.savez("a.npz", images=np.tile(noise(10, 4, 4), (2, 1, 1)), labels=np.arange(20) % 2)
    data = kp.load_dataset("a.npz")
    trained, tested = ({x.tobytes() for x in data.arrays(name)[0]} for name in ("train", "test"))
    assert (len(tested), trained & tested) == (2, set())


def test_a_small_object_that_has_moved_makes_no_copy():
    for name, left in (("a", 100), ("b", 300)):
        image = scene(0).resize((800, 400))
        image.paste("white", (left, 100, left + 6, 106))
        save(f"{name}.jpg", image)
    assert Kin.of_files(["a.jpg", "b.jpg"]).copies.tolist() == [0, 1]


def test_whole_clips_are_held_out_where_there_are_enough():
    for seed, clip in enumerate("abcde"):
        for number in range(3):
            save(f"d/{clip}_frame_{number}.png", scene(seed, 60 * number), boxed=True)
    data = kp.load_dataset("d")
    held = [Path(photo.file).stem[0] for photo in data.split("test")]
    assert (held, len(data.split("train"))) == (held[:1] * 3, 12)


def test_frames_that_were_dealt_out_at_random_are_split_again_by_a_stretch():
    for number in range(20):
        split = "valid" if number % 5 == 2 else "train"
        save(f"d/{split}/{number}.png", scene(0, 3 * number), boxed=True)
    with pytest.warns(UserWarning, match="4 lie beside training frames.*drawn again"):
        data = without_leaks(kp.load_dataset("d"))
    numbers = {s: sorted(int(Path(p.file).stem) for p in own) for s, own in data.splits.items()}
    assert numbers == {"train": list(range(17)), "validation": [18, 19]}


def test_copies_in_a_stated_split_are_not_scored_and_an_old_run_keeps_its_splits():
    for seed, name in enumerate(["train/a", "train/b", "train/c", "valid/d"]):
        save(f"d/{name}.png", scene(seed), boxed=True)
    save("d/valid/a.png", scene(0), boxed=True)
    save("d/valid/other.jpg", scene(1), boxed=True)
    stated = kp.load_dataset("d")
    with pytest.warns(UserWarning, match="2 image.* copies of training images"):
        (scored,) = for_run(stated, None).split("validation")
    assert Path(scored.file).stem == "d"
    then = {"train": stated.split("validation"), "validation": stated.split("train")[::-1]}
    assert for_run(stated, Manifest.of(replace(stated, splits=then))).splits == then


def test_a_run_refuses_to_score_only_copies():
    for seed, name in enumerate("ab"):
        for split in ("train", "test"):
            save(f"d/{split}/{name}/{split}.png", scene(seed))
    with pytest.warns(UserWarning, match="copies"), pytest.raises(kp.InputError, match="a copy"):
        kp.train(kp.TrainConfig("d"), "run")


def test_other_data_loses_resaved_copies_of_what_a_model_saw():
    for seed, name in enumerate("ab"):
        save(f"old/{name}.png", scene(seed), boxed=True)
        save(f"new/{name}.jpg", scene(2 * seed), boxed=True)
    trained = Manifest.of(kp.load_dataset("old", test_split=0)).trained_on
    with pytest.warns(UserWarning, match="1 image.* trained on them"):
        (scored,) = without_trained(kp.load_dataset("new", test_split=1), trained).split("test")
    assert Path(scored.file).name == "b.jpg"


def test_a_class_folder_may_hold_a_clip():
    pytest.importorskip("av")
    from footage import save_clip

    for seed, name in enumerate("ab"):
        Path("d", name).mkdir(parents=True)
        save_clip(Path("d", name, "clip.mp4"), [scene(seed, 20 * step) for step in range(10)])
    data = kp.load_dataset("d")
    numbers = {split: [int(stem[-7:]) for stem in files(data, split)] for split in data.splits}
    assert numbers == {"train": [*range(7)] * 2, "test": [8, 9] * 2}
    assert data.input_shape == (40, 80, 3)
    Path("d/b/cut.mp4").write_bytes(b"junk")
    with pytest.raises(kp.InputError, match=r"(?s)--skip-corrupt.*cut\.mp4"):
        kp.load_dataset("d")
