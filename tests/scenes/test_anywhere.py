"""Scenes from cut-outs and from whole images, and the poses that they may take."""

import numpy as np
import pytest
import shapes
from PIL import Image, ImageDraw

import keras_pscaps as kp
from keras_pscaps.scenes import sheets
from keras_pscaps.scenes.anywhere import Ground, PasteCutOuts, Piece, picture_maker
from keras_pscaps.scenes.batches import SceneBatches
from keras_pscaps.scenes.light import Camera, coloured_like
from keras_pscaps.scenes.posing import safe_poses, thumbnail
from keras_pscaps.scenes.recipe import SceneRecipe
from keras_pscaps.training.detector.bank_scenes import first_plan

RED, BLUE = (255, 0, 0, 255), (0, 0, 255, 255)
PIECES = [Piece(np.full((20, 20, 4), c, "uint8"), k, 2) for k, c in enumerate((RED, BLUE))]


def test_a_box_holds_what_shows_of_its_object():
    recipe = SceneRecipe(decoys=0, wrong_sizes=0, light=0, grey=0)
    batches = SceneBatches([PasteCutOuts(PIECES, None, 40, recipe)], (128, 128, 3), 20, 1, 1, 0)
    scenes = [batches.scene(0, index) for index in range(20)]
    assert sum(len(scene.labels) for scene in scenes) > 60
    for scene in scenes:
        pixels, boxed = np.asarray(scene.image), np.zeros((128, 128), bool)
        for (left, top, right, bottom), label in zip(
            scene.boxes.astype(int), scene.labels, strict=True
        ):
            boxed[top:bottom, left:right] = True
            if label >= 0:
                assert (pixels[top:bottom, left:right, 2 * label] > 100).mean() > 0.2
        assert pixels[~boxed].max(initial=0) < 128


def test_the_edges_cut_little_of_most_objects():
    recipe = SceneRecipe(decoys=0, wrong_sizes=0)
    side = first_plan(40, classes=2).tile
    batches = SceneBatches([PasteCutOuts(PIECES, None, 40, recipe)], (side, side, 3), 32, 1, 1, 0)
    placed = np.concatenate([batches.scene(0, index).boxes for index in range(30)])
    assert np.mean(((placed < 1) | (placed > side - 1)).any(axis=1)) < 0.45


def test_a_clear_scene_is_full_of_large_objects_and_things_to_ignore():
    def scenes(clear, pieces=PIECES):
        recipe = SceneRecipe(clear=clear, own_backgrounds=1, wrong_sizes=1, light=0, grey=0)
        ground = Ground([], [np.zeros((9, 9, 3), "uint8")], None, recipe)
        paste = PasteCutOuts(pieces, picture_maker(pieces, 0), 40, recipe)
        batches = SceneBatches([ground, paste], (128, 128, 3), 32, 1, 1, 0)
        return [batches.scene(0, index) for index in range(12)]

    def has_green(scene):
        return np.asarray(scene.image)[..., 1].max() > 60

    assert all(len(one.labels) > 3 and one.zoom >= 0.75 and not has_green(one) for one in scenes(1))
    assert any(map(has_green, scenes(0)))
    ignored = Piece(np.full((20, 20, 4), (0, 255, 0, 255), "uint8"), None, 2)
    assert sum(map(has_green, scenes(1, [*PIECES, ignored]))) > 6


def test_some_decoys_are_as_dark_and_as_coarse_as_an_object():
    dark = np.full((12, 12, 4), (20, 10, 5, 255), "uint8")
    pieces = [Piece(dark, 0, 4)]
    paste = PasteCutOuts(pieces, picture_maker(pieces, 0), 48, SceneRecipe())
    decoys = [paste._new_decoy(number).pixels for number in range(50)]
    alike = [pixels for pixels in decoys if (pixels[..., :3] == dark[0, 0, :3]).all()]
    assert 8 < len(alike) < 25
    assert {max(pixels.shape[:2]) for pixels in alike} == {12}
    assert not any(np.array_equal(pixels, dark) for pixels in alike)


def test_a_thing_takes_anothers_colours_in_the_order_of_its_own_shades():
    thing = np.array([[[200, 0, 0, 255], [0, 9, 0, 255]]], "uint8")
    model = np.array([[[0, 0, 90, 255], [250, 250, 0, 255], [1, 1, 1, 0]]], "uint8")
    assert coloured_like(thing, model).tolist() == [[[250, 250, 0, 255], [0, 0, 90, 255]]]


def test_a_scene_depends_only_on_its_seed_and_place():
    def batch(seed):
        recipe, picture = SceneRecipe(), picture_maker(PIECES, seed)
        steps = [
            Ground([], [], picture, recipe),
            PasteCutOuts(PIECES, picture, 40, recipe),
            Camera(1, 40),
        ]
        return SceneBatches(steps, (96, 96, 3), 20, 8, 1, seed).batch(0, 0)[0]

    assert np.array_equal(batch(0), batch(0))
    assert not np.array_equal(batch(0), batch(1))


def test_a_recipe_names_a_wrong_part():
    with pytest.raises(kp.InputError, match="Choose from: photos"):
        SceneRecipe.of({"fotos": 0.5})
    with pytest.raises(kp.InputError, match="from 0 to 1"):
        SceneRecipe.of({"light": 3})


def arrow(degrees, seed):
    image, rng = Image.new("RGBA", (60, 60)), np.random.default_rng(seed)
    points = np.array([5, 24, 32, 24, 32, 8, 56, 30, 32, 52, 32, 36, 5, 36]) + rng.normal(0, 1, 14)
    ImageDraw.Draw(image).polygon(points.tolist(), "black")
    return thumbnail(image.rotate(degrees))


@pytest.mark.parametrize(
    ("angle", "flip", "expected"),
    [(180, None, (False, False)), (90, None, (None, False)), (180, True, (True, False))],
)
def test_mirroring_and_turning_never_merge_classes(angle, flip, expected):
    labels, said = np.arange(10) % 2, []
    images = [arrow(angle * label, seed) for seed, label in enumerate(labels)]
    assert safe_poses(images, labels, ["right", "other"], flip, None, said.append) == expected
    assert "not turned, as 'right' then looks like 'other'" in said[-1]


def test_a_sheet_holds_each_image_unchanged_in_its_box(sample):
    split = sample.split("test").sample(40)
    shown = [
        (sheet[top:bottom, left:right].tobytes(), label)
        for sheet, placed, labels in sheets.sheets(split, 1.2)
        for (left, top, right, bottom), label in zip(placed, labels, strict=True)
    ]
    assert sorted(shown) == sorted((x.tobytes(), y) for x, y in zip(*split.arrays(), strict=True))


def test_small_photos_with_room_around_the_object_are_not_used_whole():
    images = [np.asarray(shapes.draw(shapes.single(i))[0]) for i in range(12)]
    np.savez("small.npz", images=images, labels=np.arange(12) % 3)
    assert not sheets.fill_their_frames(kp.load_dataset("small.npz").split("train"))
