"""`detect`: every object in photos of any size."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pscaps.data.decode import ImageTooLargeError, UnreadableImageError
from keras_pscaps.data.readers.image_files import report_unreadable
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.exports import exported_network, is_export
from keras_pscaps.detection.network import Network
from keras_pscaps.detection.peaks import Finds, by_detail, find_peaks, one_for_each_object
from keras_pscaps.detection.scales import DOUBTFUL_SCORE, search_pyramid
from keras_pscaps.detection.scaling import scaled_exactly, scaled_quickly
from keras_pscaps.detection.search import Search
from keras_pscaps.detection.sources import Picture, each_picture
from keras_pscaps.detection.streams import each_result, holds_video
from keras_pscaps.detection.tiles import is_framed, stitched_windows, tile_side
from keras_pscaps.errors import InputError
from keras_pscaps.files import PathLike
from keras_pscaps.windows import WindowGrid

if TYPE_CHECKING:
    import keras

MAX_SEARCHED_PIXELS = 320_000_000
SHARES_FOR_SPLIT = {"all": {"test_split": 1.0}, "validation": {"validation_split": 0.05}}


class Detector:
    """`detect` for one model. Keep one to avoid preparing the network again for each call.

    Args:
        model: A Keras model, a run folder, a `.keras` file, a pretrained detector's name, or an
            ONNX or LiteRT export. An export runs without TensorFlow and Keras.
        live: Follow later changes to the Keras model's weights.

    Attributes:
        info: The model's description, as `model_info` gives it.
        model: The Keras model, or None for an export.
        source: The name or path from which it was opened, if it was.
    """

    def __init__(self, model: "keras.Model | PathLike", live: bool = False) -> None:
        self.source = model if isinstance(model, str | os.PathLike) else None
        self._network = _open_network(model, live)
        self.info, self.model = self._network.info, self._network.model
        self._grid = WindowGrid(**self.info["grid"])
        classes = 1 if self._network.bounds_scores else self.info["num_classes"]
        self._tile = tile_side(self._grid, classes, self.info["turns"])

    def __call__(self, images: Any, **options: Any) -> list[Detections]:
        return list(self.each(images, **options))

    def each(
        self, images: Any, *, skip_corrupt: bool = False, every_page: bool = True, **options: Any
    ) -> Iterator[Detections]:
        """Yields the results one photo or page at a time. The arguments are those of `detect`."""
        search = self.search(**options)
        if holds_video(images):
            return each_result(self, images, skip_corrupt, **options)
        return self._each(images, search, skip_corrupt, every_page)

    @classmethod
    def train(
        cls,
        data: PathLike,
        out: PathLike = "run",
        *,
        resume: bool = False,
        overwrite: bool = False,
        verbose: bool = True,
        **options: Any,
    ) -> "Detector":
        """Trains as `keras-pscaps train --task detect` does. `options` are `TrainConfig`'s."""
        from keras_pscaps.training.config import TrainConfig
        from keras_pscaps.training.run import train

        config = TrainConfig(data, task="detect", **options)
        train(config, out, resume=resume, overwrite=overwrite, verbose=verbose)
        return cls(out)

    def teach(self, data: PathLike | None = None, *, out: PathLike, **options: Any) -> "Detector":
        """A new detector, in the run folder `out`, as `keras-pscaps teach` makes it.

        `options` are `forget`, `verbose`, and fields of `TrainConfig` such as `unlabelled`.
        """
        from keras_pscaps.training.detector.teaching import teach

        teach(self.source or "A model in memory", data, out, **options)
        return type(self)(out)

    def evaluate(
        self,
        data: Any = None,
        *,
        split: str | None = None,
        skip_corrupt: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Scores it as `keras-pscaps evaluate` does. See `evaluate_detector` for the figures.

        Args:
            data: A folder of photos with boxes, or a result of `load_dataset`. By default it is
                the data of the detector's own run, whose training photos are never held out.
            split: "test", "validation", "train", or "all" for data without splits.
            skip_corrupt: Leave out unreadable files and annotations.
            **options: Those of `detect`.
        """
        from keras_pscaps.evaluation.detection import evaluate_detector
        from keras_pscaps.training.scored_data import data_for

        self.search(**options)  # a bad option is named before any data is read
        if data is None or isinstance(data, str | os.PathLike):
            shares = SHARES_FOR_SPLIT.get(split or "", {})
            data = data_for(self.info, self._place, data, None, skip_corrupt, **shares)
        split = getattr(data, "scored_split", None) if split in (None, "all") else split
        return {"split": split, **evaluate_detector(self, data, split=split, **options)}

    def export(
        self, path: PathLike, format: str | None = None, *, data: Any = None, **options: Any
    ) -> Path:
        """Exports it as `keras-pscaps export` does. The arguments are those of `export`.

        The export is checked on `data`, which may be a folder, or else on the run's own photos.
        """
        if self.model is None:
            raise InputError(f"{self.source} is an export already. Export the run that it is from.")
        from keras_pscaps.serving.exporting import export
        from keras_pscaps.training.export_data import export_data

        if data is None or isinstance(data, str | os.PathLike):
            data = export_data(self.model, self._place, data, bool(options.get("int8")))
        return export(self.model, path, format, data=data, **options)

    @property
    def _place(self) -> PathLike:
        """Where to look for its run. A model in memory has none."""
        return self.source or os.devnull

    def search(self, **options: Any) -> Search:
        """What it looks for with these options. An export remembers those that it was given."""
        given = {name: value for name, value in options.items() if value is not None}
        return Search.of(self.info, **(self._network.options | given))

    def find(self, image: Any, search: Search) -> Detections:
        return next(self._each(iter([image]), search))

    def _each(
        self, images: Any, search: Search, skip_corrupt: bool = False, every_page: bool = True
    ) -> Iterator[Detections]:
        def first_scale(size: tuple[int, int]) -> float:
            return max(search.needed_scales(size))

        white: Any = self.info.get("white_level")
        for picture in each_picture(images, white, first_scale, every_page):
            try:
                if isinstance(picture, UnreadableImageError):
                    raise picture
                found = self._detections(picture, self._find(picture, search))
            except UnreadableImageError as error:
                if not skip_corrupt:
                    error.add_note("To leave such a photo out, pass `skip_corrupt=True`.")
                    raise
                report_unreadable([str(error)], skip=True)
            else:
                yield found

    def _detections(self, picture: Picture, finds: Finds) -> Detections:
        names, angles = self.info["class_names"], finds.angles if self.info["turns"] else None
        size, file = picture.size[::-1], picture.file
        return Detections(*finds[:3], names, size, file, picture.whole, angles, picture.page)

    def _find(self, picture: Picture, search: Search) -> Finds:
        size, scale = picture.size, search.scale
        levels = search.levels(math.prod(size))
        levels = levels.between(0, sum(_can_search(size, own) for own in levels.scales))
        if not len(levels.scales) or not (search.photo_side or _can_search(size, scale)):
            raise ImageTooLargeError(
                f"{picture.name}: at a scale of {scale:g}, a photo of {size[0]}×{size[1]} is past "
                f"the limit of {MAX_SEARCHED_PIXELS:,} pixels. Give a smaller --scale (`scale`)."
            )
        at_scale = partial(self._search, picture, search)
        finds = search_pyramid(at_scale, levels, search.small_side, weighed=not search.anywhere)
        finds = finds._replace(scores=by_detail(finds.scores, finds.boxes, search.detailed_side))
        return finds.rows(finds.scores >= search.threshold).best_first()

    def _search(self, picture: Picture, search: Search, scale: float) -> Finds:
        image, mode = picture.at(scale), "L" if self.info["input_shape"][2] == 1 else "RGB"
        image = image if image.mode == mode else image.convert(mode)
        width, height = (max(1, round(side * scale)) for side in picture.size)
        run, size, framed = self._network.windows, (width, height), is_framed(self.info)
        # A JPEG that was decoded smaller has already lost the pixels that exact scaling would give.
        scaled = scaled_exactly if image.size == picture.size else scaled_quickly
        windows = stitched_windows(run, image, size, self._grid, self._tile, framed, scaled)
        least = min(search.threshold, DOUBTFUL_SCORE)
        finds = find_peaks(windows, self._grid, least, size, search.frame_share)
        factors = np.tile(np.divide(picture.size, size), 2)
        return one_for_each_object(finds._replace(boxes=(finds.boxes * factors).round(2)))


def _open_network(model: "keras.Model | PathLike", live: bool) -> Network:
    if is_export(model):
        return exported_network(Path(model).expanduser())
    from keras_pscaps.detection.keras_network import keras_network
    from keras_pscaps.models.loading import load_model

    return keras_network(load_model(model) if isinstance(model, str | os.PathLike) else model, live)


def _can_search(size: tuple[int, int], scale: float) -> bool:
    return math.sqrt(math.prod(size)) * scale <= math.sqrt(MAX_SEARCHED_PIXELS)


def detect(
    model: "keras.Model | PathLike",
    images: Any,
    threshold: float | None = None,
    *,
    scale: float | None = None,
    sizes: Sequence[float] | None = None,
    skip_corrupt: bool = False,
) -> list[Detections]:
    """Names, locates and counts the objects in each photo, and in each page of a file.

    Args:
        model: A detector, or anything else that `Detector` opens.
        images: A file, a folder, a file's bytes, a PIL image, an array, a video or a `Clip`, or a
            list of them. Arrays are RGB, so pass an OpenCV frame as `frame[..., ::-1]`.
        threshold: The score from which an object counts. Defaults to the model's own.
        scale: The factor on a photo's size that brings its objects to their trained size. By
            default it is worked out for each photo.
        sizes: The smallest and largest objects to find, as factors on that size. Defaults to
            `(0.1, 16)` for a model from cut-outs, `(0.5, 4)` for one from boxes, and `(1, 1)`,
            which is fastest, for an any-angle model.
        skip_corrupt: Leave out unreadable files, with a warning, instead of stopping.
    """
    options = {"threshold": threshold, "scale": scale, "sizes": sizes, "skip_corrupt": skip_corrupt}
    return Detector(model)(images, **options)
