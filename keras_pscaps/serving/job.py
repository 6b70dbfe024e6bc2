"""What every format of export is given, and what it must offer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import keras

from keras_pscaps.backends import Tensor, import_tensorflow
from keras_pscaps.detection.exports import Served as Served

if TYPE_CHECKING:
    from keras_pscaps.detection.search import Search


@dataclass(frozen=True)
class Job:
    """One export.

    Attributes:
        model: In float32, with its batch norms folded.
        search: What a trained detector looks for. None for a classifier.
        size: The one (height, width) that the export takes, or None for any.
        int8: The model comes from `quantised`.
        options: The options of the search as the user gave them.
    """

    model: keras.Model
    search: "Search | None" = None
    size: tuple[int, int] | None = None
    int8: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def only_function(self) -> Any:
        """For a format with one function: a detector's objects, or a classifier's scores."""
        tf = import_tensorflow("Export")
        from keras_pscaps.serving.detecting import GraphDetector
        from keras_pscaps.serving.endpoints import encoded_class_names, frozen_function

        *size, channels = self.model.inputs[0].shape[1:]
        batch = 1 if self.search and self.size else None
        spec = tf.TensorSpec((batch, *(self.size or size), channels), tf.float32, name="images")
        if self.search is None:
            return frozen_function(
                self.model, lambda x: {"scores": self.model(x, training=False)}, spec
            )
        detector = GraphDetector(self.model, self.search)

        def detect(images: Tensor) -> dict[str, Tensor]:
            found = (
                detector.fixed_size(images) if batch else detector.any_size(images, detector.levels)
            )
            return found | {"class_names": tf.constant(encoded_class_names(self.model))}

        return tf.function(detect, [spec], autograph=False)

    def bare_network(self) -> Any:
        """From one tile of any size to a detector's map of windows."""
        tf = import_tensorflow("Export")
        from keras_pscaps.detection.keras_network import best_windows
        from keras_pscaps.serving.endpoints import frozen_function

        windows, channels = best_windows(self.model), self.model.inputs[0].shape[-1]
        spec = tf.TensorSpec((1, None, None, channels), tf.float32, name="images")
        return frozen_function(self.model, lambda images: {"windows": windows(images)}, spec)


class Format(Protocol):
    """A module of `formats/`."""

    def is_export(self, path: Path) -> bool:
        """Whether the path holds an export of this package's and nothing else."""

    def write(self, job: Job, path: Path) -> None: ...

    def describe(self, job: Job, path: Path) -> None:
        """Adds the metadata to what `write` wrote."""

    def load(self, path: Path) -> Served:
        """Runs the export in its own runtime. Of a detector, it runs the detection."""
