"""Pascal VOC: an XML file for each photo, beside it or in a folder of its own."""

import re
import warnings
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from keras_pscaps.data.readers.annotations import Annotations, Entry, Row, Tree, number
from keras_pscaps.data.readers.common import SPLIT_ALIASES
from keras_pscaps.data.readers.image_files import IMAGE_SUFFIXES
from keras_pscaps.errors import listing
from keras_pscaps.files import read_text


def find(tree: Tree) -> list[Path]:
    files = tree.with_suffix(".xml")
    return files if any(re.search(r"<annotation[\s>]", read_text(file)) for file in files) else []


def read(files: list[Path], tree: Tree) -> Annotations:
    found = Annotations()
    listed = _listed_splits(tree)
    unlisted = []
    for file in files:
        try:
            root = _parse(file)
        except expat.ExpatError as error:
            found.problems.append(f"{file}, line {error.lineno}: the XML is damaged ({error}).")
            continue
        if root.tag != "annotation":
            continue
        if listed and file.stem not in listed:
            unlisted.append(str(file))
            continue
        split = tree.split_of(file)
        # The `filename` inside goes stale whenever photos are renamed, so it comes second.
        names = file.stem, _text(root, "filename")
        photo = next(filter(None, (tree.find_photo(name, file, split) for name in names)), None)
        if photo is None:
            found.problems.append(f"{file}, line 1: there is no photo {file.stem!r}.")
            continue
        split = listed[file.stem][0] if listed else split or tree.split_of(photo) or "train"
        size = number(_text(root, "size/height")), number(_text(root, "size/width"))
        rows = [_row(file, item) for item in root.findall("object")]
        found.entries.append(Entry(split, photo, rows, size))
    stems = {file.stem for file in files}
    found.problems += [
        f"{where}: there is no {stem}.xml."
        for stem, (_, where) in listed.items()
        if stem not in stems
    ]
    labelled = {entry.photo for entry in found.entries}
    folders, passed_over = {photo.parent for photo in labelled}, {*listed, *stems}
    unlisted += [
        str(photo)
        for photo in tree.photos
        if photo.parent in folders and photo not in labelled and photo.stem not in passed_over
    ]
    if unlisted:
        warnings.warn(
            f"Left out {len(unlisted)} photo(s) that have no XML file or are in no split's list. "
            f"For a photo with no object, save an XML file with none:{listing(unlisted)}",
            stacklevel=2,
        )
    return found


def _parse(file: Path) -> Element:
    """Like `ElementTree.parse`, but each element's one attribute is its line."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    # The declaration may name an encoding that the file has lost, or follow a blank line.
    parser.Parse(re.sub(r"<\?xml .*?\?>", "", read_text(file), count=1), True)
    return builder.close()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _row(file: Path, item: Element) -> Row:
    box = tuple(number(_text(item, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    difficult = _text(item, "difficult").lower() in ("1", "true")
    return Row(f"{file}, line {item.get('line')}", _text(item, "name"), box, difficult)


def _listed_splits(tree: Tree) -> dict[str, tuple[str, str]]:
    """From `ImageSets`, each photo's split, and the line that says so."""
    lists = {
        file.stem.lower(): file
        for file in tree.with_suffix(".txt")
        if file.parent.match("ImageSets") or file.parent.match("ImageSets/Main")
    }
    listed = {}
    for name, split in {"trainval": "train", **SPLIT_ALIASES}.items():
        lines = read_text(lists[name]).splitlines() if name in lists else []
        for line, text in enumerate(lines, 1):
            if stem := text.strip():
                stem = Path(stem).stem if stem.lower().endswith(IMAGE_SUFFIXES) else stem
                listed[stem] = split, f"{lists[name]}, line {line}"
    return listed
