"""A clip's chosen frames as image files, so that everything else can treat them as photos."""

import hashlib
from pathlib import Path

from keras_pscaps.data.clips.picking import pick_frames
from keras_pscaps.data.store import cache_folder
from keras_pscaps.files import PathLike, atomic_path, plain_stem


def saved_frames(clip: PathLike) -> list[str]:
    """In the order of time. They are kept in the cache folder, under the digest of the clip."""
    with open(clip, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    folder = cache_folder().absolute() / "frames" / digest
    if not any(folder.glob("*.png")):
        with atomic_path(folder) as draft:
            draft.mkdir()
            for frame in pick_frames(clip):
                # The word "frame" in a name is how the splits tell a clip's frames from photos.
                name = f"{plain_stem(Path(clip).stem)}_frame_{frame.number:07}.png"
                frame.image.save(draft / name, compress_level=1)
    return sorted(map(str, folder.glob("*.png")))
