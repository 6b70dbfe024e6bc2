"""From a bank of cut-outs to a detector's plan and its scenes."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from keras_pscaps.cutouts.bank import NOT, Bank, CutOut, Entry
from keras_pscaps.data import boxes
from keras_pscaps.data.box_data import Photo
from keras_pscaps.data.decode import open_image
from keras_pscaps.data.split import evenly_spread
from keras_pscaps.scenes.anywhere import Ground, PasteCutOuts, Piece, picture_maker, side_of
from keras_pscaps.scenes.light import Camera
from keras_pscaps.scenes.photo_pool import PhotoPool
from keras_pscaps.scenes.plan import LARGEST_SCALE, Plan
from keras_pscaps.scenes.recipe import SceneRecipe
from keras_pscaps.scenes.transforms import PhotoView, Transform

# Classes keep their sizes beside one another only this far, since each may have been photographed
# from its own distance.
_CLASS_SIZES = (0.75, 1.35)
# In a narrower scene most objects are cut by its edges, and their details are learnt slowly. That
# still costs a short run less than smaller objects would.
_OBJECTS_ACROSS_A_SCENE, _ACROSS_IF_SMALL = 3.5, 2.5
_MOST_BACKGROUNDS, _BACKGROUND_SIDE = 60, 640
_MOST_COVERED = 0.5
_SEARCHED_IF_SMALL, _SCENES_IF_SMALL = 150_000, 0.5
# A small model goes on to a costly level only for a find that is nearer its trained size there.
_SHARE_IF_SMALL = 0.7
# How often the latest teaching's cut-outs are pasted, and its photos viewed, beside all the others.
_LESSON_SHARE = 0.6


def first_plan(object_size: float, classes: int, is_small: bool = False) -> Plan:
    """The part of a plan that does not depend on the photos."""
    across = _ACROSS_IF_SMALL if is_small else _OBJECTS_ACROSS_A_SCENE
    tile = max(96, 32 * round(across * object_size / 32))
    scenes = min(4000 + 500 * classes, 10_000)
    plan = Plan(1, object_size, tile, tile, window=3, scenes=scenes, crowding=1, anywhere=True)
    small = replace(plan, searched_pixels=_SEARCHED_IF_SMALL, small_share=_SHARE_IF_SMALL)
    return replace(small, scenes=int(_SCENES_IF_SMALL * scenes)) if is_small else plan


class BankScenes:
    """What a bank holds for these classes at this moment."""

    def __init__(self, bank: Bank, class_names: list[str]) -> None:
        self.bank, self.entries = bank, bank.trusted()
        self.labels = {name: label for label, name in enumerate(class_names)}
        self.cut_outs = [(one, one.pixels()) for one in bank.cut_outs([*class_names, NOT])]
        self.lesson = max((entry.lesson for entry in bank.entries.values()), default=0)

    def measured(self, plan: Plan) -> Plan:
        """With the scale that brings the photos' typical object to the plan's size."""
        entries = [entry for entry in self.entries.values() if self._objects(entry)]
        if not entries:
            return plan
        named = [one for entry in entries for one in self._objects(entry)]
        names, sides = map(np.array, zip(*named, strict=True))
        smallest = min(float(np.median(sides[names == name])) for name in set(names))
        return replace(
            plan,
            scale=min(plan.object_size / float(np.median(sides)), LARGEST_SCALE),
            photo_side=float(np.median([math.sqrt(math.prod(entry.size)) for entry in entries])),
            photo_size=statistics.mode(tuple(entry.size) for entry in entries),
            # A class that had few pixels in its singles is no less sure for having few.
            detailed_side=min(plan.object_size, smallest),
        )

    def transforms(
        self,
        plan: Plan,
        recipe: SceneRecipe,
        seed: int,
        held_out: bool = False,
        look_alikes: Sequence[float] = (),
    ) -> list[Transform]:
        """Empty if no cut-out is on the asked side of the split.

        `look_alikes` says for each class, from 0 to 1, how far the latest cut-outs resemble it.
        """
        sizes = self._class_sizes(plan)
        pieces = self._pieces(sizes, plan.object_size, held_out, look_alikes)
        if all(piece.label is None for piece in pieces):
            return []
        picture = picture_maker(pieces, seed)
        views = [] if held_out else self._views(plan, sizes, recipe)
        return [
            Ground(views, self._backgrounds(), picture, recipe),
            PasteCutOuts(pieces, picture, plan.object_size, recipe),
            Camera(recipe.light, plan.object_size),
        ]

    def new_pieces(self, plan: Plan) -> list[Piece]:
        """The objects of the latest teaching."""
        sizes = self._class_sizes(plan)
        return [
            self._piece(one, x, sizes[one.name]) for one, x in self.cut_outs if self._is_taught(one)
        ]

    def count_held_out(self) -> int:
        return sum(bool(one.entry and one.entry.held_out) for one, _ in self.cut_outs)

    def _objects(self, entry: Entry) -> list[tuple[str, float]]:
        return [
            (name, side_of(right - left, bottom - top))
            for name, (left, top, right, bottom) in zip(entry.names, entry.boxes, strict=True)
            if name in self.labels
        ]

    def _class_sizes(self, plan: Plan) -> dict[str, float]:
        """Each class's usual side in a scene. It comes from the first lesson that showed it."""
        seen: dict[str, dict[int, list[float]]] = {}
        for entry in self.entries.values():
            for name, side in self._objects(entry):
                seen.setdefault(name, {}).setdefault(entry.lesson, []).append(side * plan.scale)
        # A detector from photos with boxes knows each class at its true size.
        bounds = np.multiply(_CLASS_SIZES if plan.anywhere else (0.25, 3), plan.object_size)
        usual = {name: np.clip(np.median(own[min(own)]), *bounds) for name, own in seen.items()}
        return {name: float(usual.get(name, plan.object_size)) for name in self.labels}

    def _is_new(self, entry: Entry | None) -> bool:
        return entry is not None and entry.lesson == self.lesson > 0

    def _is_taught(self, one: CutOut) -> bool:
        return self._is_new(one.entry) and one.name != NOT

    def _piece(self, one: CutOut, pixels: np.ndarray, side: float, weight: float = 1.0) -> Piece:
        return Piece(pixels, self.labels.get(one.name), side / side_of(*pixels.shape[:2]), weight)

    def _pieces(
        self, sizes: dict[str, float], usual: float, held_out: bool, look_alikes: Sequence[float]
    ) -> list[Piece]:
        """Every class is as likely, however few its cut-outs, but a teaching's are favoured.

        So are the classes that those resemble, which the favoured ones would otherwise swallow.
        """

        def is_held_out(one: CutOut) -> bool:
            return one.entry is not None and one.entry.held_out and one.name in trained

        trained = {one.name for one, _ in self.cut_outs if not (one.entry and one.entry.held_out)}
        chosen = [(one, x) for one, x in self.cut_outs if is_held_out(one) == held_out]
        _, rows, counts = np.unique([one.name for one, _ in chosen], False, True, True)
        is_new = np.array([self._is_taught(one) for one, _ in chosen])
        likeness = dict(zip(self.labels, look_alikes, strict=False))
        is_alike = np.array([likeness.get(one.name, 0) for one, _ in chosen])
        favoured = is_new / max(is_new.sum(), 1) + is_alike / counts[rows]
        weights = 1 / counts[rows] + _LESSON_SHARE * len(counts) * favoured
        return [
            self._piece(one, x, sizes.get(one.name, usual), w)
            for (one, x), w in zip(chosen, weights, strict=True)
        ]

    def _views(
        self, plan: Plan, sizes: dict[str, float], recipe: SceneRecipe
    ) -> list[tuple[PhotoView, float]]:
        pools = []
        for is_new, share in ((False, 1), (True, _LESSON_SHARE)):
            entries = {
                key: entry
                for key, entry in self.entries.items()
                if not entry.held_out and self._is_new(entry) == is_new and self._objects(entry)
            }
            if entries:
                scales = [self._scale_for(entry, sizes) for entry in entries.values()]
                pool = PhotoPool([self._photo(*item) for item in entries.items()], scales)
                # A tight crop fills little of a scene, so it teaches less than the same cut-out.
                area = np.median([pool.size(row).prod() for row in range(len(pool))]) / plan.tile**2
                worth = recipe.photos * float(np.clip(area, 0.3, 1))
                pools.append((PhotoView(pool, recipe.poses), share * worth))
        return pools

    def _scale_for(self, entry: Entry, sizes: dict[str, float]) -> float:
        wanted = np.median([sizes[name] / side for name, side in self._objects(entry)])
        return min(float(wanted), 1.5 * LARGEST_SCALE)

    def _photo(self, key: str, entry: Entry) -> Photo:
        labels = np.array([self.labels.get(name or "", -1) for name in entry.names], np.int64)
        size = entry.size[0], entry.size[1]
        photo = Photo.of(str(self.bank.photo(key)), size, entry.boxes, np.maximum(labels, 0))
        return replace(photo, difficult=labels < 0)

    def _backgrounds(self) -> list[np.ndarray]:
        """Photos that are empty or new count several times."""
        found: list[np.ndarray] = []
        roomy = [
            (key, entry)
            for key, entry in self.entries.items()
            if boxes.areas(np.reshape(entry.boxes, (-1, 4))).sum()
            < _MOST_COVERED * math.prod(entry.size)
        ]
        for is_special in (False, True):
            own = [(k, e) for k, e in roomy if (not e.boxes or self._is_new(e)) == is_special]
            photos = [self._emptied(*item) for item in evenly_spread(own, _MOST_BACKGROUNDS)]
            found += photos * max(1, len(found) // max(len(photos), 1))
        return found

    def _emptied(self, key: str, entry: Entry) -> np.ndarray:
        image = open_image(self.bank.photo(key)).convert("RGB")
        image.thumbnail((_BACKGROUND_SIDE,) * 2)
        return _painted_out(np.array(image), np.multiply(entry.boxes, image.height / entry.size[0]))


def _painted_out(pixels: np.ndarray, placed: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    hole = np.zeros(pixels.shape[:2], "uint8")
    for box in placed:
        reach = 2 + 0.15 * boxes.sides(box).min()
        left, top, right, bottom = np.maximum(box + reach * np.array([-1, -1, 1, 1]), 0).astype(int)
        hole[top:bottom, left:right] = 255
    # Filling a large hole is slow, and what fills it is smooth anyway.
    size = np.maximum(np.floor_divide(pixels.shape[1::-1], 6), 2).tolist()
    small, gap = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (pixels, hole))
    filled = cv2.resize(cv2.inpaint(small, gap, 2, cv2.INPAINT_TELEA), pixels.shape[1::-1])
    share = cv2.blur(hole, (5, 5))[..., None] / 255
    return (pixels + share * (filled - pixels.astype("float32"))).astype("uint8")
