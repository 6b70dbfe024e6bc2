"""The input pipeline alone, on a real folder of many files."""

import os
import tempfile
from pathlib import Path

from PIL import Image

import keras_pscaps as kp
from benchmarking import BATCH_SIZE, Referee, random_data

_DISTINCT_FILES = 1000


def read(referee: Referee, files: int) -> None:
    """A round is a whole epoch. Files are hard links, to spare the disk; each is decoded anew."""
    with tempfile.TemporaryDirectory() as folder:
        images, _ = random_data(_DISTINCT_FILES, [32, 32, 3])
        for index in range(files):
            original = index % _DISTINCT_FILES
            path = Path(folder, str(index % 10), f"{index}.png")
            if index == original:
                path.parent.mkdir(exist_ok=True)
                Image.fromarray(images[index]).save(path)
            else:
                os.link(path.with_stem(str(original)), path)
        data = kp.load_dataset(folder, test_split=0, image_size=32, channels=3)
    batches = data.batches("train", BATCH_SIZE)
    referee.repeat(lambda: sum(1 for _ in batches), files)
