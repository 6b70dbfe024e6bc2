"""Exported models, run by their own runtimes."""

import os
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

import keras_pscaps as kp
from benchmarking import BATCH_SIZE, Referee, random_data


def _model_and_images(shape: list[int], batch_size: int) -> tuple[Any, np.ndarray]:
    model = kp.build_model("ps", num_classes=10, input_shape=shape)
    images = random_data(BATCH_SIZE, shape)[0].astype("float32")
    # Untouched statistics fold to biases of zero, which a converter would drop.
    model(images, training=True)
    return model, images[:batch_size]


def _endpoint_call(shape: list[int], endpoint: str, batch_size: int) -> Any:
    model, images = _model_and_images(shape, batch_size)
    with tempfile.TemporaryDirectory() as folder:
        loaded = tf.saved_model.load(str(kp.export(model, f"{folder}/model")))

    def call() -> np.ndarray:
        return loaded.signatures[endpoint](images=tf.constant(images))["scores"].numpy()

    return call


def saved_model(referee: Referee, shape: list[int]) -> None:
    referee.repeat(_endpoint_call(shape, "serve", BATCH_SIZE), BATCH_SIZE)


def latency(referee: Referee, endpoint: str, batch_size: int) -> None:
    referee.repeat(_endpoint_call([28, 28, 1], endpoint, batch_size), 1)


def litert(referee: Referee, shape: list[int]) -> None:
    from ai_edge_litert.interpreter import Interpreter

    model, images = _model_and_images(shape, BATCH_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        content = kp.export(model, f"{folder}/model.tflite", "litert").read_bytes()
    runner = Interpreter(model_content=content, num_threads=os.cpu_count()).get_signature_runner()
    referee.repeat(lambda: runner(images=images), BATCH_SIZE)
