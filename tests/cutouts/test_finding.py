"""Finding the object in singles, here by colour alone, which needs no weights."""

import numpy as np
import pytest
import shapes
from helpers import noise
from PIL import Image, ImageDraw

from keras_pscaps.cutouts.bank import Bank
from keras_pscaps.cutouts.filled_boxes import outline_crop
from keras_pscaps.cutouts.filling import Filler, Single
from keras_pscaps.cutouts.finder import doubtful, find_objects
from keras_pscaps.cutouts.guessing import guess_objects
from keras_pscaps.cutouts.outlining import outline_by_colour
from keras_pscaps.cutouts.places import Look, describe_colours, heaviest_part
from keras_pscaps.data import boxes

LABELS = np.arange(12) % 3


def singles(side, size=(336, 252), ground=lambda photo, label: None):
    photos, placed = [], []
    for index, label in enumerate(LABELS):
        x, y = np.random.default_rng(index).uniform(0.3, 0.7, 2) * size
        drawn, (box,) = shapes.draw([(label, round(x), round(y), side)], size, index)
        plain = shapes.draw([], size, index)[0]
        under = plain.copy()
        ground(under, label)
        is_object = (np.asarray(drawn) != np.asarray(plain)).any(axis=-1, keepdims=True)
        photos.append(np.where(is_object, drawn, under))
        placed.append(box)
    return photos, np.array(placed)


def fits(photos, placed):
    outlines = find_objects(photos, LABELS, describe_colours, outline_by_colour)
    assert not doubtful(outlines, [photo.shape for photo in photos], LABELS).any()
    return boxes.iou(np.array([outline.box for outline in outlines]), placed).diagonal()


def cloth_for_each_class(photo, label):
    photo.paste([(230, 220, 150), (60, 60, 60), (200, 160, 210)][label], (0, 0, *photo.size))


def mug_in_every_photo(photo, label):
    ImageDraw.Draw(photo).ellipse((20, 20, 70, 70), (240, 200, 20))


def board_under_every_object(photo, label):
    ImageDraw.Draw(photo).rectangle((45, 35, 290, 215), (240, 220, 160))


@pytest.mark.parametrize("side", [12, 60, 130])
def test_an_object_of_any_size(side):
    assert fits(*singles(side)).min() > 0.65


@pytest.mark.parametrize(
    "ground", [cloth_for_each_class, mug_in_every_photo, board_under_every_object]
)
def test_what_lies_under_or_beside_the_object_is_not_taken_for_it(ground):
    assert fits(*singles(36, ground=ground)).min() > 0.7


def test_a_tight_crop_is_cut_along_its_object():
    sides = 40 + 25 * np.arange(len(LABELS))
    crops = [
        np.asarray(shapes.draw([(label, side / 2, side / 2, side - 4)], (side, side))[0])
        for label, side in zip(LABELS, sides.tolist(), strict=True)
    ]
    outlines = find_objects(crops, LABELS, describe_colours, outline_by_colour)
    shares = [outline.mask.sum() / side**2 for outline, side in zip(outlines, sides, strict=True)]
    assert np.median(np.reshape(shares, (-1, 3)), axis=0) == pytest.approx([0.75, 0.95, 0.48], 0.1)


def test_a_class_with_nothing_in_its_photos_is_doubted():
    photos, _ = singles(48)
    photos += [np.asarray(shapes.draw([], (336, 252), seed)[0]) for seed in range(3)]
    labels = np.append(LABELS, [3] * 3)
    outlines = find_objects(photos, labels, describe_colours, outline_by_colour)
    assert doubtful(outlines, [x.shape for x in photos], labels).tolist() == (labels == 3).tolist()


def test_transparency_is_the_mask(tmp_path):
    ring = Image.new("RGBA", (90, 70))
    ImageDraw.Draw(ring).ellipse((30, 10, 79, 59), outline="white", width=8)
    ring.save("ring.png")
    bank = Bank(tmp_path / "run")
    Filler(bank, "none", 0, None, print).add_singles([Single("ring.png", "a/b")])
    (cut_out,) = Bank(tmp_path / "run").cut_outs(["a/b"])
    assert cut_out.path.parent.parent == bank.folder
    assert np.array_equal(cut_out.pixels()[..., 3], np.asarray(ring)[10:60, 30:80, 3])


def test_among_few_photos_the_others_complete_an_object_whose_middle_has_no_edges():
    rng, is_object = np.random.default_rng(0), np.pad(np.ones((10, 3), bool), ((1, 1), (3, 3)))
    table, thing = rng.normal(size=(2, 200))
    looks = []
    for _ in range(4):
        own = rng.normal(size=(2, 200)).repeat(6, axis=0)[:, None] * is_object[..., None]
        grid = np.where(is_object[..., None], thing, table) + 0.5 * own
        grid += 0.6 * rng.normal(size=grid.shape)
        grid /= np.linalg.norm(grid, axis=-1, keepdims=True)
        looks.append(Look(grid, grid, np.ones(is_object.shape)))
    looks[0].near_edges[4:6] = 0
    for guess in guess_objects(looks, np.zeros(4, int)):
        assert (heaviest_part(guess.scores, 0.5) == is_object).all()


def offering(*masks):
    """An outliner whose masks are functions of (x, y) in the box, and which prefers the first."""

    def outliner(pixels, box, point):
        y, x = np.mgrid[: len(pixels), : pixels.shape[1]] + 0.5
        x, y = (2 * (x - point[0]) / (box[2] - box[0]), 2 * (y - point[1]) / (box[3] - box[1]))
        maps = np.array([np.where(mask(x, y), 5, -5) for mask in masks], "float32")
        return maps, np.linspace(1, 0.1, len(masks))

    return outliner


@pytest.mark.parametrize("light", [1, 0.1])
def test_a_crop_gives_its_object_and_neither_the_ground_nor_the_whole_nor_a_part(light):
    crop = Image.fromarray(noise(6, 6, 3) // 3).resize((80, 80))
    ImageDraw.Draw(crop).ellipse((8, 8, 71, 71), "white")
    ImageDraw.Draw(crop).ellipse((28, 28, 51, 51), "blue")
    outliner = offering(
        lambda x, y: (np.maximum(abs(x), abs(y)) < 1) & (np.hypot(x, y) > 0.8),
        lambda x, y: np.maximum(abs(x), abs(y)) < 1,
        lambda x, y: np.hypot(x, y) < 0.3,
        lambda x, y: np.hypot(x, y) < 0.8,
    )
    outline = outline_crop((light * np.asarray(crop)).astype("uint8"), outliner)
    assert outline.box == pytest.approx([8, 8, 72, 72], abs=1)
    assert outline.mask.mean() == pytest.approx(np.pi / 4, abs=0.03)


@pytest.mark.parametrize("shape", [(40, 60), (1, 1), (5, 1400)])
def test_a_crop_that_no_mask_fills_is_used_whole(shape):
    outline = outline_crop(np.zeros((*shape, 3), "uint8"), offering(lambda x, y: x > 0.9))
    assert outline.mask.shape == shape and outline.mask.all()
