"""Which images are too alike to lie in different splits, and drawing splits that heed this."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

# The share of a clip that lies unused between its training frames and its held-out frames.
_GAP = 0.05
_LARGEST_HELD_GROUP = 1 / 3


@dataclass(frozen=True)
class Kin:
    """`copies` has a number for each image, which its copies share. A clip is its rows in order."""

    copies: np.ndarray
    clips: Sequence[np.ndarray] = ()

    @classmethod
    def of_keys(cls, keys: Iterable[Hashable]) -> "Kin":
        first: dict[Hashable, int] = {}
        return cls(np.array([first.setdefault(key, row) for row, key in enumerate(keys)], int))

    @classmethod
    def of_pixels(cls, images: Iterable[np.ndarray]) -> "Kin":
        return cls.of_keys(hashlib.blake2b(x.tobytes(), digest_size=8).digest() for x in images)

    @classmethod
    def of_files(cls, files: Sequence[str]) -> "Kin":
        """Also knows a copy that was resized or saved again."""
        from keras_pscaps.data.likeness import copies_and_clips

        pairs, clips = copies_and_clips(files)
        return cls(_joined(np.arange(len(files)), pairs), clips)

    def copies_of(self, marked: np.ndarray) -> np.ndarray:
        return np.isin(self.copies, self.copies[marked])

    def neighbours_of(self, marked: np.ndarray) -> np.ndarray:
        """The frames that lie within a gap of a marked frame of their clip."""
        near = np.zeros(len(marked), bool)
        for rows in self.clips:
            reach = max(2, _gap(rows))
            near[rows] = np.convolve(marked[rows], np.ones(2 * reach + 1))[reach:-reach] > 0
        return near

    def groups(self) -> np.ndarray:
        return _joined(self.copies, [(rows[0], row) for rows in self.clips for row in rows[1:]])


def _joined(groups: np.ndarray, pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    """`groups` has the number of one row of each group, and so has the result."""
    parents = groups.copy()

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for first, second in pairs:
        low, high = sorted((root(first), root(second)))
        parents[high] = low
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return parents


def _gap(clip: np.ndarray) -> int:
    return max(1, round(_GAP * len(clip)))


def split_rows(
    labels: np.ndarray, share: float, seed: int, kin: Kin | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the rows to keep, and about that share of each label's rows to hold out.

    Every label keeps a row. Copies stay together, and so do the frames of a clip. A label that
    has too few clips to spare one gives up a stretch of one, and the frames beside that stretch
    are neither kept nor held out.
    """
    draw = _Draw(labels, share, kin or Kin(np.arange(len(labels))))
    rng = np.random.default_rng(seed)
    for label in np.unique(labels):
        draw.hold_out_of(rng.permutation(np.flatnonzero(labels == label)))
    return draw.kept, draw.held


class _Draw:
    def __init__(self, labels: np.ndarray, share: float, kin: Kin) -> None:
        self.labels, self.share, self.kin = labels, share, kin
        self.kept, self.held = np.ones(len(labels), bool), np.zeros(len(labels), bool)
        self._sizes = Counter(labels.tolist())
        self._left = self._sizes.copy()
        self._group_of = kin.groups().tolist()
        self._members: dict[int, list[int]] = defaultdict(list)
        for row, group in enumerate(self._group_of):
            self._members[group].append(row)

    def hold_out_of(self, rows: np.ndarray) -> None:
        """`rows` are all those of one label, in a random order."""
        label = self.labels[rows[0]]
        wanted = min(max(1, round(self.share * len(rows))), len(rows) - 1)
        groups = [self._members[g] for g in dict.fromkeys(self._group_of[row] for row in rows)]
        for group in groups:
            lacking = wanted - (len(rows) - self._left[label])
            if lacking <= 0:
                return
            if len(group) <= lacking or (lacking > wanted / 2 and self._can_spare(group)):
                self._hold(group)
        if self._left[label] < len(rows):
            return
        for clip in self.kin.clips:
            if label in self.labels[clip] and self._hold_a_stretch(clip):
                return
        clipped = {self._group_of[clip[0]] for clip in self.kin.clips}
        copies = (group for group in groups if self._group_of[group[0]] not in clipped)
        any(map(self._hold, sorted(copies, key=len)))

    def _can_spare(self, group: list[int]) -> bool:
        present = set(self.labels[group].tolist())
        every = sum(self._sizes[label] for label in present)
        gone = every - sum(self._left[label] for label in present)
        return gone + len(group) <= max(_LARGEST_HELD_GROUP, 1.5 * self.share) * every

    def _hold(self, rows: Sequence[int], unused: Sequence[int] = ()) -> bool:
        """Unless a label would then have no row left to train on."""
        taken = [*rows, *unused]
        counts = Counter(self.labels[taken].tolist())
        if not self.kept[taken].all() or any(self._left[k] <= n for k, n in counts.items()):
            return False
        self._left.subtract(counts)
        self.kept[taken], self.held[list(rows)] = False, True
        return True

    def _hold_a_stretch(self, clip: np.ndarray) -> bool:
        if any(self._left[label] < self._sizes[label] for label in self.labels[clip].tolist()):
            return False
        length = max(1, round(self.share * len(clip)))
        for rows in (clip[::-1], clip):
            taken, rest = rows[: length + _gap(clip)], self.kept.copy()
            rest[taken] = False
            is_held = (np.arange(len(taken)) < length) & ~self.kin.copies_of(rest)[taken]
            has_rest = len(taken) < len(clip)
            if has_rest and is_held.any() and self._hold([*taken[is_held]], [*taken[~is_held]]):
                return True
        return False
