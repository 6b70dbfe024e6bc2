"""A first guess at each photo's object: what its class's photos share, and the others lack."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from keras_pscaps.labelling.features import Look

NO_OBJECT = -1
_DIMENSIONS = 96
_SAME_CLASS_PHOTOS, _OTHER_PHOTOS = 10, 20


def distinctness(looks: Sequence[Look], labels: np.ndarray) -> list[np.ndarray]:
    """For each photo, a map on the coarse grid.

    It is a place's best match in each photo of its own class, less that in the other photos. The
    photo itself counts among its class's, so a class of one photo gets what is new in it.
    """
    rng, described = np.random.default_rng(0), _described(looks)
    rims = [np.concatenate([d[:2], d[-2:], d[:, :2], d[:, -2:]], axis=None) for d in described]
    maps = []
    for index, (own, label) in enumerate(zip(described, labels, strict=True)):
        order = rng.permutation(np.delete(np.arange(len(looks)), index))
        same = [described[i] for i in order[labels[order] == label][:_SAME_CLASS_PHOTOS]]
        others = [described[i] for i in order[labels[order] != label][:_OTHER_PHOTOS]]
        # With one class and no empty photos, only the photos' edges show the background.
        others = others or [rims[i] for i in (index, *order[:_OTHER_PHOTOS])]
        shared = (1 + sum(_best_matches(own, other) for other in same)) / (1 + len(same))
        common = np.mean([_best_matches(own, other) for other in others], axis=0)
        maps.append(ndimage.gaussian_filter(shared - common, 0.8, mode="constant"))
    return maps


def _best_matches(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    size = own.shape[-1]
    return (own.reshape(-1, size) @ other.reshape(-1, size).T).max(axis=1).reshape(own.shape[:2])


def _described(looks: Sequence[Look]) -> list[np.ndarray]:
    """The coarse features on their main axes, each of unit length."""
    step = max(1, len(looks) // 20)
    sample = np.concatenate([k.coarse.reshape(-1, k.coarse.shape[-1])[::step] for k in looks])
    sample = sample.astype(np.float32)
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    spread = (variances[-_DIMENSIONS:] + 1e-3 * variances[-1] + 1e-20) ** 0.25
    axes = (axes[:, -_DIMENSIONS:] / spread).astype(np.float32)
    turned = [(look.coarse - mean) @ axes for look in looks]
    return [x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-20) for x in turned]
