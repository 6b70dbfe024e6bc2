"""`Detections`: the objects found in one photo."""

import importlib
import io
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from keras_pscaps.data.boxes import centres, clipped
from keras_pscaps.data.clips.reading import frame_at
from keras_pscaps.data.clips.sources import is_video
from keras_pscaps.data.decode import open_image
from keras_pscaps.errors import InputError, check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWN_COLUMNS = {
    "name",
    "score",
    "point",
    "box",
    "angle",
    "x",
    "y",
    "left",
    "top",
    "right",
    "bottom",
}
_NOTEBOOK_SIDE = 900


class Names(list[str]):  # noqa: PLW1641 - a list has no hash
    """A list of class names. Compared with one name, it gives a mask, as an array would."""

    def __eq__(self, other: object) -> Any:
        return self.isin([other]) if isinstance(other, str) else list(self) == other

    def __ne__(self, other: object) -> Any:
        return ~self.isin([other]) if isinstance(other, str) else list(self) != other

    def isin(self, names: Any) -> np.ndarray:
        """For each object, whether its name is among these."""
        wanted = {names} if isinstance(names, str) else set(names)
        return np.array([name in wanted for name in self], bool)


@dataclass(frozen=True, eq=False)
class Detections:
    """Best first, in the upright photo's own pixels.

    `found[found.scores > 0.8]` and `found[found.names == "ace"]` filter them.

    Attributes:
        labels: (N,) class numbers.
        scores: (N,) from 0 to 1.
        boxes: (N, 4): left, top, right and bottom.
        class_names: The names of all the model's classes.
        size: The photo's (height, width).
        file: The photo's path, or None if it was given as an image, an array or bytes.
        angles: (N,) degrees anticlockwise from upright, 0 to 360. None unless the model knows them.
        frame: The number of a video's frame or of a file's page, from 0. None for a plain photo.
        time: A frame's seconds from the start of its video.
        data: More values for each object, such as its "track". See `with_data`.
    """

    labels: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray
    class_names: list[str] = field(repr=False)
    size: tuple[int, int]
    file: str | None = None
    _image: Image.Image | Callable[[], Image.Image] | None = field(default=None, repr=False)
    angles: np.ndarray | None = None
    frame: int | None = None
    time: float | None = None
    data: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Detections":
        if isinstance(rows, str):
            check_choice("class", rows, self.class_names)
            rows = self.names == rows
        elif isinstance(rows, bool | np.bool_):
            raise InputError(
                f"A filter needs one True or False for each object, and this is a single {rows}. "
                'Compare with a name in quotes, as in `found.names == "3"`, or for several '
                'classes use `found.names.isin(["3", "4"])`.'
            )
        rows = np.atleast_1d(np.arange(len(self))[rows])
        own = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **own, data={key: np.asarray(x)[rows] for key, x in self.data.items()})

    def with_data(self, **values: Any) -> "Detections":
        """A copy with more values for each object. They follow filters, into tables and JSON."""
        arrays = {key: np.asarray(value) for key, value in values.items()}
        for key, array in arrays.items():
            if key in _OWN_COLUMNS:
                raise InputError(f"Every object has a `{key}` already. Choose another name.")
            if array.shape[:1] != (len(self),):
                raise InputError(
                    f"`{key}` needs one value for each of the {len(self)} object(s). "
                    f"Received: shape {array.shape}"
                )
        return replace(self, data=self.data | arrays)

    @property
    def names(self) -> Names:
        return Names(self.class_names[label] for label in self.labels)

    @property
    def points(self) -> np.ndarray:
        """(N, 2): the x and y of each object's centre."""
        return centres(self.boxes)

    @property
    def counts(self) -> Counter[str]:
        """The number of objects by name. A class that was not found counts 0."""
        return Counter(self.class_names[label] for label in np.sort(self.labels))

    @property
    def image(self) -> Image.Image:
        """The upright photo. A file is read again, so that many results take little memory."""
        if self._image is not None:
            return self._image() if callable(self._image) else self._image
        if self.file is None:
            raise InputError("These results came with no picture, so none can be drawn or cropped.")
        return (
            frame_at(self.file, self.frame or 0) if is_video(self.file) else open_image(self.file)
        )

    @property
    def place(self) -> dict[str, Any]:
        """The file, and the frame and its time where there are any."""
        more = {"frame": self.frame, "time": self.time and round(self.time, 3)}
        return {"file": self.file} | {key: x for key, x in more.items() if x is not None}

    def crops(self) -> list[Image.Image]:
        """The part of the photo in each box."""
        if not len(self):
            return []
        image, (height, width) = self.image, self.size
        starts = np.floor(clipped(self.boxes, height - 1, width - 1)[:, :2])
        ends = np.maximum(np.ceil(clipped(self.boxes, height, width)[:, 2:]), starts + 1)
        return [image.crop(box) for box in np.hstack([starts, ends]).astype(int).tolist()]

    def annotated(self) -> Image.Image:
        """A copy of the photo, with each object boxed and named. It is fast enough for video."""
        from keras_pscaps.reporting.boxes import annotated

        return annotated(self)

    def plot(self) -> "Figure":
        """A Matplotlib figure of the photo, with each object boxed, named and counted."""
        from keras_pscaps.reporting.boxes import detections_figure

        return detections_figure(self)

    def to_json(self) -> dict[str, Any]:
        parts = {"score": _rounded(self.scores, 4), "point": _rounded(self.points, 2)}
        parts["box"] = _rounded(self.boxes, 2)
        if self.angles is not None:
            parts["angle"] = _rounded(self.angles, 1)
        parts |= {key: np.asarray(values).tolist() for key, values in self.data.items()}
        objects = [
            {"name": name, **{key: values[row] for key, values in parts.items()}}
            for row, name in enumerate(self.names)
        ]
        return {**self.place, "objects": objects}

    def to_pandas(self) -> Any:
        """A `DataFrame` with a row for each object, and the columns of `detect --csv`."""
        pandas = _optional("pandas")
        columns: dict[str, Any] = {key: [value] * len(self) for key, value in self.place.items()}
        columns |= {"class": pandas.array(list(self.names), "str"), "score": self.scores}
        columns |= zip(("x", "y"), self.points.T, strict=True)
        columns |= zip(("left", "top", "right", "bottom"), self.boxes.T, strict=True)
        more = self.data if self.angles is None else {"angle": self.angles, **self.data}
        return pandas.DataFrame(columns | {key: list(values) for key, values in more.items()})

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, with the names as "class_name" in its data."""
        data = {key: np.array(values) for key, values in self.data.items()}
        if self.angles is not None:
            data["angle"] = self.angles.copy()
        return _optional("supervision").Detections(
            xyxy=self.boxes.astype(np.float32),
            confidence=self.scores.astype(np.float32),
            class_id=self.labels.astype(int),
            tracker_id=data.pop("track", None),
            data={"class_name": np.array(self.names, str), **data},
        )

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows. With no photo to draw on, it shows the text."""
        from keras_pscaps.reporting.boxes import captioned

        try:
            picture = captioned(self, _NOTEBOOK_SIDE)
        except InputError:
            return None
        buffer = io.BytesIO()
        picture.save(buffer, "PNG")
        return buffer.getvalue()


def _rounded(values: np.ndarray, digits: int) -> list[Any]:
    # A rounded float32 still prints with seventeen digits.
    return values.astype(float).round(digits).tolist()


def _optional(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ImportError(f"This needs {package}. Run `pip install {package}`.") from error
