import numpy as np
from helpers import assert_close, noise

import keras_pscaps as kp
from keras_pscaps.detection import keras_network, tiles


def test_many_classes_keep_the_whole_tile_and_change_no_window(monkeypatch):
    model = kp.build_model("ps_window", num_classes=5, input_shape=(32, 32, 1), depth=1, window=3)
    tile = noise(64, 96, 1)
    whole = keras_network.best_windows(model)(tile[None].astype("float32"))[0]
    monkeypatch.setattr(keras_network, "cells_at_once", lambda _: 7)
    detector = kp.Detector(model)
    assert detector._tile == tiles.LARGEST_TILE
    in_pieces = detector._network.windows(tile)
    assert len(np.unique(in_pieces[..., 0])) > 100
    assert_close(
        in_pieces[..., 0] / np.max(whole[..., 0]), whole[..., 0] / np.max(whole[..., 0]), 1e-4
    )
