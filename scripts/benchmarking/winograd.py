"""A training step of a detector or a classifier, with Winograd's convolutions or direct ones."""

import keras
import numpy as np

import keras_pscaps as kp
from benchmarking import Referee, random_data
from keras_pscaps.layers import WinogradConv2D


def step(referee: Referee, head: str, side: int, direct: bool) -> None:
    keras.utils.set_random_seed(0)
    if direct:
        WinogradConv2D.call = lambda self, inputs, training=None: keras.layers.Conv2D.call(  # type: ignore[method-assign]
            self, inputs
        )
    detects = head == "ps_window"
    images, labels = random_data(8 if detects else 64, [side, side, 3])
    backbone = "resnet18" if detects else "paper"
    model = kp.build_model(head, num_classes=10, input_shape=(side, side, 3), backbone=backbone)
    if detects:
        model = kp.detection_trainer(model)
        labels = np.array([[[8, 8, 72, 72, label]] for label in labels], "float32")
    loss = model.train_on_batch(images, labels, return_dict=True)["loss"]
    referee.note = f"first loss {loss:.3f}"
    referee.repeat(lambda: model.train_on_batch(images, labels), 1)
