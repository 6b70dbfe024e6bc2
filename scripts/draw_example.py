"""Draws the README's picture: some singles of each class, beside the finds in a crowded photo.

python scripts/draw_example.py runs/fasteners SETS/fasteners/folders PHOTO docs/example.jpg
"""

import argparse
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

import keras_pscaps as kp
from keras_pscaps.data.split import evenly_spread

GAP, SINGLES = 6, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "folders", "photo", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    photo = Image.open(args.photo)
    (found,), classes = kp.Detector(args.run)(photo), sorted(args.folders.iterdir())
    cell = (photo.height + GAP) // SINGLES
    left = cell * len(classes) + 2 * GAP
    picture = Image.new("RGB", (left + photo.width, photo.height), "white")
    picture.paste(found.annotated(), (left, 0))
    for column, folder in enumerate(classes):
        for row, file in enumerate(evenly_spread(sorted(folder.iterdir()), SINGLES)):
            single = ImageOps.fit(Image.open(file), (cell - GAP,) * 2)
            pen, name = ImageDraw.Draw(single), f"{folder.name}/"
            pen.text(
                (GAP, GAP), name, "white", font_size=cell // 9, stroke_width=2, stroke_fill="black"
            )
            picture.paste(single, (column * cell, row * cell))
    picture.save(args.out, quality=88)
    print(found.counts)


if __name__ == "__main__":
    main()
