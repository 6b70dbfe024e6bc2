"""A random set in each layout, damaged in one way, gives the same boxes or a message."""

import random
import shutil
from pathlib import Path

import pytest
from labelled_sets import HEIGHT, LAYOUTS, NAMES, WIDTH, photo, read, write


def random_set(rng):
    """Every folder has photos of the same names, so that a mix-up cannot go unseen."""

    def random_object():
        x, y = rng.randrange(WIDTH - 20), rng.randrange(HEIGHT - 20)
        return rng.choice(NAMES), [x, y, x + rng.randint(4, 20), y + rng.randint(4, 20)]

    return {
        (split, folder, stem): [random_object() for _ in range(rng.randint(1, 3))]
        for split in ("train", "val")
        for folder in "ab"
        for stem in "pq"
    }


def edit(file, change, encoding="utf-8"):
    write(file, change(file.read_text("utf-8")), encoding)


def with_a_line(change):
    def damage(rng, _, text):
        lines = text.read_text("utf-8").splitlines(keepends=True)
        row = rng.randrange(len(lines))
        lines[row] = change(lines[row].rstrip("\n") + "\n")
        write(text, "".join(lines))

    return damage


def back_up_and_edit(_, __, text):
    edited = text.read_text("utf-8").replace("nut", "x").replace("test tube", "nut")
    write(text.with_stem(f"{text.stem} (old)"), edited)


DAMAGES = {
    "photo deleted": lambda _, image, __: image.unlink(),
    "folder emptied": lambda _, image, __: [p.unlink() for p in image.parent.glob("*.png")],
    "photo renamed": lambda _, image, __: image.rename(image.with_stem("renamed")),
    "photo moved up": lambda _, image, __: image.rename(image.parents[1] / image.name),
    "photo doubled in size": lambda _, image, __: photo(image, (2 * WIDTH, 2 * HEIGHT)),
    "photo cut short": lambda _, image, __: image.write_bytes(image.read_bytes()[:40]),
    "namesake added": lambda _, image, __: photo(image.with_suffix(".jpg")),
    "file deleted": lambda _, __, text: text.unlink(),
    "file renamed": lambda _, __, text: text.rename(text.with_suffix(".bak")),
    "file copied": lambda _, __, text: shutil.copy(text, text.with_stem(f"{text.stem} - Copy")),
    "file backed up": back_up_and_edit,
    "UTF-16": lambda _, __, text: edit(text, str, "utf-16"),
    "GBK": lambda _, __, text: edit(text, str, "gbk"),
    "Windows": lambda _, __, text: edit(text, lambda t: t.replace("\n", "\r\n"), "utf-8-sig"),
    "line repeated": with_a_line(lambda line: 2 * line),
    "blank line": with_a_line(lambda line: "\n" + line),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_set_gives_the_same_boxes_or_a_message(layout):
    rng = random.Random(layout.__name__)
    photos, clean = random_set(rng), Path("clean")
    path_of = layout(clean, photos)
    truth = {}
    for key, objects in photos.items():
        photo(clean / path_of(*key))
        truth[f"{key[0].replace('val', 'validation')}:{path_of(*key)}"] = objects
    assert read(clean) == (truth, "")
    by_path = {key.partition(":")[2]: objects for key, objects in truth.items()}
    for name, damage in DAMAGES.items():
        root = Path(shutil.copytree(clean, name))
        files = sorted(file for file in root.rglob("*") if file.is_file())
        image = rng.choice([file for file in files if file.suffix == ".png"])
        text = rng.choice([file for file in files if file.suffix != ".png"])
        damage(rng, image, text)
        found, said = read(root)
        if name == "photo moved up" and found:
            moved = (image.parents[1] / image.name).relative_to(root).as_posix()
            found = {
                k.replace(f":{moved}", f":{image.relative_to(root)}"): v for k, v in found.items()
            }
        assert found == truth or said, (name, image, text)
        assert name != "Windows" or (found, said) == (truth, ""), text
        for key, objects in (found or {}).items():
            # A message is no licence to give a photo another's boxes.
            own = by_path.get(key.partition(":")[2], [])
            assert [row for row in objects if row not in own] == [], (name, image, text)
